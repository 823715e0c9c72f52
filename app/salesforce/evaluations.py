"""The Evaluation API: one request runs a batch of run-eval tests and answers with their results."""

from functools import partial

from fastapi import Request, Response

from app.kit.errors import Unavailable
from app.reports.document import Json
from app.reports.evals import eval_results
from app.reports.run import RunResults
from app.resources.routing import Runner, Services
from app.resources.runs.schemas import EvalCreate
from app.resources.runs.service import get_results, get_run
from app.resources.runs.starting import draft_eval, start
from app.salesforce.routing import salesforce_router
from app.salesforce.testing import answer_with
from app.salesforce.verdicts import without_skips

router = salesforce_router()

# Just inside the 30 minutes after which the client gives up.
_WAIT_SECONDS = 29 * 60


@router.post("/einstein/evaluation/v1/tests")
async def run_tests(runtime: Services, caller: Runner, request: Request) -> Response:
    started = await start(runtime, caller, partial(draft_eval, runtime, caller, await request.body(), EvalCreate()))
    if not (await get_run(runtime, caller, started.run_id, _WAIT_SECONDS)).ended:
        raise Unavailable(f"The run has not ended yet. Follow it with `proctor resume --job-id {started.run_id}`")
    return await answer_with(_evaluations, await get_results(runtime, caller, started.run_id))


def _evaluations(results: RunResults) -> Json:
    return {"runId": results.run_id, "verdict": results.verdict, **eval_results(without_skips(results))}
