"""The HTTP application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from app.console import mounting as console
from app.resources.access.routes import router as keys
from app.resources.agents.routes import router as agents
from app.resources.audits.routes import router as audits
from app.resources.cycles.routes import router as cycles
from app.resources.definitions.routes import router as definitions
from app.resources.generations.routes import router as generations
from app.resources.prompts.routes import router as prompts
from app.resources.records.routes import router as records
from app.resources.routing import ProblemDocument
from app.resources.runs.routes import evals_router as evals
from app.resources.runs.routes import router as runs
from app.resources.runtime import Runtime
from app.resources.webhooks.routes import router as webhooks
from app.salesforce import mounting as salesforce
from app.web.boundary import Boundary
from app.web.operations import router as operations
from app.web.problems import answer_errors_as_problems

_ROUTERS = (agents, definitions, runs, evals, cycles, prompts, records, generations, audits, webhooks, keys, operations)


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        # FastAPI lists a model only for a response in application/json.
        problem = ProblemDocument.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= {**problem.pop("$defs"), "ProblemDocument": problem}
        return document


def create_app(runtime: Runtime | None) -> FastAPI:
    """With no runtime it can only describe itself."""
    app = _Application(
        title="Proctor",
        summary="A self-hosted Testing API for AI agents",
        version=version("agent-proctor"),
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
    )
    app.state.runtime = runtime
    app.add_middleware(Boundary)
    answer_errors_as_problems(app)
    for router in _ROUTERS:
        app.include_router(router)
    salesforce.mount(app)
    console.mount(app)
    return app
