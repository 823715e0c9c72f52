"""The result of one check, and how verdicts add up."""

from collections.abc import Iterable
from hashlib import blake2b
from operator import attrgetter
from typing import Literal

from pydantic_core import to_json

from app.kit.models import KnownJson, Model
from app.specs.steps import Check

Verdict = Literal["passed", "failed", "errored", "skipped"]
SkipReason = Literal["notSpecified", "unsupported"]

# Saved baselines hold fingerprints, so this list must not change. A result shows its turn and threshold by itself.
_DEMANDS = attrgetter(
    *("name", "all_turns", "operator", "actual", "actual_is_reference", "expected", "expected_is_reference"),
    *("json_path", "json_schema", "metric", "utterance"),
)


class JudgeStamp(Model):
    model: str
    prompt_version: str


class CheckResult(Model):
    # A `CheckName`, or for a run-eval step its type, such as `evaluator.string_assertion`.
    name: str
    # The step's id; unique within the case.
    id: str
    label: str | None = None
    verdict: Verdict
    # Why it did not pass.
    reason: str | None = None
    skip_reason: SkipReason | None = None
    # An unsupported check that the run's `allowSkipped` or judge `none` excuses.
    excused: bool = False
    informational: bool = False
    expected_value: KnownJson = None
    actual_value: KnownJson = None
    score: float | None = None
    threshold: float | None = None
    # The judge's own words, whatever the verdict.
    metric_explainability: str | None = None
    judge: JudgeStamp | None = None
    raw_judge_reply: str | None = None
    # Which of a case's `turns` it is about, from 1.
    turn: int | None = None
    # Of the check as it was written: the same in two runs unless it was edited.
    fingerprint: str = ""

    @property
    def unverified(self) -> bool:
        """Asked for, never looked at and not excused: such a check keeps a run from passing."""
        return self.skip_reason == "unsupported" and not self.excused


def fingerprint(check: Check) -> str:
    return blake2b(to_json(_DEMANDS(check)), digest_size=5).hexdigest()


def case_verdict(checks: Iterable[CheckResult]) -> Verdict:
    counted = {check.verdict for check in checks if not (check.informational and check.verdict == "passed")}
    precedence: tuple[Verdict, ...] = ("failed", "errored", "passed")
    return next((verdict for verdict in precedence if verdict in counted), "skipped")
