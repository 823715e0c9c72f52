"""Looking at a run, and cancelling it."""

import asyncio
import time
from collections.abc import Collection

from app.engine.grading import pending_result
from app.engine.plans import Plan
from app.engine.results import CaseResult
from app.kit.database import Reader
from app.kit.errors import Conflict
from app.kit.paging import Page, Paging
from app.kit.signals import Channel
from app.kit.waiting import nap
from app.reports.overrules import apply_overrules
from app.reports.run import Run, RunResults
from app.resources.access.schemas import Caller
from app.resources.naming import not_found
from app.resources.runs import repository
from app.resources.runs.overrule_rows import read_overrules
from app.resources.runs.recording import OpenRun
from app.resources.runs.schemas import RunFilter
from app.resources.runs.stored import Place
from app.resources.runtime import Runtime

# For when a signal is lost, or comes from another process on the same SQLite file.
POLL_SECONDS = 1.0


async def get_run(runtime: Runtime, caller: Caller, run_id: str, wait: float = 0) -> Run:
    """Holds the answer for up to `wait` seconds, until the run has ended."""
    if not wait:
        async with runtime.database.read() as reader:
            return await require_run(reader, caller, run_id)
    deadline = time.monotonic() + wait
    with runtime.database.signals.watch(Channel.ENDINGS, run_id) as ended:
        while True:
            run = await get_run(runtime, caller, run_id)
            if run.ended or time.monotonic() >= deadline or runtime.closing:
                return run
            await nap(ended, min(POLL_SECONDS, deadline - time.monotonic()))


async def list_runs(runtime: Runtime, caller: Caller, wanted: RunFilter, paging: Paging) -> Page[Run]:
    async with runtime.database.read() as reader:
        return await repository.list_runs(reader, caller.workspace_id, wanted, paging)


async def get_results(
    runtime: Runtime, caller: Caller, run_id: str, positions: Collection[int] | None = None
) -> RunResults:
    """With every case, or only those at `positions`, overrules applied. One that is unfinished is a placeholder."""
    async with runtime.database.read() as reader:
        run = await require_run(reader, caller, run_id)
        cases = run.summary.cases
        documents = await repository.read_results(reader, run_id, cases.total - cases.pending, positions)
        plans = await repository.read_plans(reader, run_id, positions) if cases.pending else {}
        overrules = await read_overrules(reader, run_id, positions)
        copy = await repository.find_copy(reader, run_id)
    test_cases = await asyncio.to_thread(_cases, documents, plans, run.repeats)
    topics = copy.target.config.topics if copy else []
    return apply_overrules(RunResults(**dict(run), test_cases=test_cases, topics=topics, overrules=overrules))


async def cancel_run(runtime: Runtime, caller: Caller, run_id: str) -> Run:
    """A run that has already ended stays as it is."""
    caller.require("runner")
    async with runtime.database.write() as transaction:
        await require_run(transaction, caller, run_id)
        if run := await OpenRun.lock(transaction, runtime.queue, run_id):
            await run.stop("TERMINATED", "The run was cancelled")
        return await require_run(transaction, caller, run_id)


async def require_run(reader: Reader, caller: Caller, run_id: str) -> Run:
    run = await repository.find_run(reader, caller.workspace_id, run_id)
    if run is None:
        raise not_found("Run", run_id)
    return run


async def require_ended(reader: Reader, caller: Caller, run_id: str, purpose: str) -> Run:
    run = await require_run(reader, caller, run_id)
    if not run.ended:
        raise Conflict(f"Run {run_id} cannot be {purpose} until it has ended. Wait for it, or cancel it")
    return run


def _cases(documents: dict[Place, str], plans: dict[int, str], repeats: int) -> list[CaseResult]:
    cases = {place: CaseResult.model_validate_json(document) for place, document in documents.items()}
    for position, document in plans.items():
        if unfinished := [repeat for repeat in range(1, repeats + 1) if (position, repeat) not in cases]:
            plan = Plan.model_validate_json(document)
            for repeat in unfinished:
                cases[Place(position, repeat)] = pending_result(plan, position=position, repeat=repeat)
    return [cases[place] for place in sorted(cases)]
