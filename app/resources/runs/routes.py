import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response
from sse_starlette import EventSourceResponse

from app.kit.paging import Page
from app.reports.comparing import compare
from app.reports.comparison import Comparison
from app.reports.comparison_formats import ComparisonFormat, render_comparison
from app.reports.document import ResultsDocument
from app.reports.formats import ReportFormat, render
from app.reports.run import Run, RunKind, RunStatus, RunVerdict
from app.resources.access.schemas import Caller
from app.resources.routing import Idempotent, Paged, Runner, Services, Viewer, file_body, resource_router
from app.resources.runs import events, service, starting
from app.resources.runs.schemas import EvalCreate, RunCreate, RunFilter, Started
from app.resources.runtime import Runtime
from app.specs.reading import JSON, YAML

router = resource_router("runs")
evals_router = resource_router("evals")

MAX_WAIT_SECONDS = 3_600

LastEventId = Annotated[int, Header(alias="Last-Event-ID", ge=0, lt=2**30)]


@router.post("", status_code=202)
async def start_run(runtime: Services, caller: Runner, request: RunCreate, idempotency: Idempotent) -> Started:
    """Start a job and answer at once with its id."""
    return await starting.start_run(runtime, caller, request, idempotency)


@evals_router.post("", status_code=202, openapi_extra=file_body(JSON, YAML))
async def start_eval(
    runtime: Services,
    caller: Runner,
    request: Request,
    options: Annotated[EvalCreate, Query()],
    idempotency: Idempotent,
) -> Started:
    """Start a job from a run-eval payload or a YAML spec. It is an ordinary run from then on."""
    prepare = partial(starting.draft_eval, runtime, caller, await request.body(), options)
    return await starting.start(runtime, caller, prepare, idempotency)


async def _wanted(
    definition: str | None = None,
    agent: str | None = None,
    kind: RunKind | None = None,
    status: RunStatus | None = None,
    verdict: RunVerdict | None = None,
) -> RunFilter:
    return RunFilter(definition=definition, agent=agent, kind=kind, status=status, verdict=verdict)


@router.get("")
async def list_runs(
    runtime: Services, caller: Viewer, wanted: Annotated[RunFilter, Depends(_wanted)], paging: Paged
) -> Page[Run]:
    """Newest first."""
    return await service.list_runs(runtime, caller, wanted, paging)


@router.get("/{id}")
async def get_run(
    runtime: Services,
    caller: Viewer,
    id: str,
    wait: Annotated[
        float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Hold the answer until the run ends, up to these seconds")
    ] = 0,
) -> Run:
    return await service.get_run(runtime, caller, id, wait)


@router.get(
    "/{id}/results",
    response_model=ResultsDocument,
    responses={200: {"content": {"text/plain": {}, "application/xml": {}, "text/csv": {}}}},
)
async def get_results(runtime: Services, caller: Viewer, id: str, format: ReportFormat = "json") -> Response:
    """Readable in every state. A case that has not finished has no verdict, and is an error in JUnit and TAP."""
    report = await asyncio.to_thread(render, await service.get_results(runtime, caller, id), format)
    return Response(report.text, media_type=report.media_type)


@router.get("/{id}/resume", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def resume_run(runtime: Services, caller: Viewer, id: str, after: LastEventId = 0) -> Response:
    """Server-sent events: `case` for each result, `status` when the run has ended, then `done`."""
    return await event_stream(runtime, caller, id, after)


async def event_stream(runtime: Runtime, caller: Caller, run_id: str, after: int) -> Response:
    # Looked up first, as a stream that has begun can no longer answer 404.
    await service.get_run(runtime, caller, run_id)

    async def chunks() -> AsyncIterator[bytes]:
        async for group in events.follow(runtime, caller, run_id, after):
            # Compact JSON holds no line break, so it needs no splitting.
            yield "".join(f"id: {each.id}\nevent: {each.name}\ndata: {each.data}\n\n" for each in group).encode()

    return EventSourceResponse(chunks(), sep="\n")


@router.post("/{id}/cancel")
async def cancel_run(runtime: Services, caller: Runner, id: str) -> Run:
    """Finished cases keep their results and the others are errored. A run that has ended stays as it is."""
    return await service.cancel_run(runtime, caller, id)


@router.get(
    "/{id}/compare", response_model=Comparison, responses={200: {"content": {"text/plain": {}, "text/markdown": {}}}}
)
async def compare_runs(
    runtime: Services, caller: Viewer, id: str, baseline: str, format: ComparisonFormat = "json"
) -> Response:
    """What changed since the baseline run, and whether it is more than noise."""
    current, earlier = [await service.get_results(runtime, caller, run_id) for run_id in (id, baseline)]
    report = await asyncio.to_thread(lambda: render_comparison(compare(current, earlier), format))
    return Response(report.text, media_type=report.media_type)
