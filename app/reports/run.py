"""A run as clients see it. Every report is drawn from these."""

from datetime import datetime
from typing import Literal

from app.engine.results import CaseResult
from app.judges.base import JudgeConfig
from app.kit.calls import Usage
from app.kit.models import Model
from app.specs.definition import SubjectType

RunStatus = Literal["NEW", "IN_PROGRESS", "COMPLETED", "TERMINATED", "ERROR"]
RunVerdict = Literal["passed", "failed", "errored"]
RunKind = Literal["test", "eval", "cycle"]

ACTIVE: tuple[RunStatus, ...] = ("NEW", "IN_PROGRESS")


class Counts(Model):
    total: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    pending: int = 0


class Summary(Model):
    """Each repeat of a case counts as a case."""

    cases: Counts
    checks: Counts


class JudgeUse(Usage):
    calls: int = 0
    cached_calls: int = 0


class Run(Model):
    run_id: str
    kind: RunKind = "test"
    status: RunStatus
    verdict: RunVerdict | None = None
    # Why the run is `errored` though no case is, or why it could not go on.
    error_message: str | None = None
    # The suite's own label; `definition` is the name that it is stored under, if it is.
    name: str
    definition: str | None = None
    revision: int | None = None
    parent_run_id: str | None = None
    subject_type: SubjectType = "AGENT"
    subject_name: str
    subject_version: str | None = None
    agent_version: str | None = None
    judge: JudgeConfig
    judge_use: JudgeUse = JudgeUse()
    repeats: int = 1
    mean_latency_ms: float | None = None
    warnings: list[str] = []
    created_time: datetime
    start_time: datetime | None = None
    end_time: datetime | None = None
    summary: Summary

    @property
    def ended(self) -> bool:
        return self.status not in ACTIVE


class RunResults(Run):
    # By position, then repeat. While a run is going, its unfinished cases are placeholders with no verdict.
    test_cases: list[CaseResult]
