"""Why cases did not pass, in groups."""

from collections.abc import Iterator
from typing import Literal

from pydantic import JsonValue

from app.engine.results import CaseResult
from app.evaluators.verdicts import CheckResult
from app.kit.models import Model
from app.kit.text import shorten
from app.reports.checks import TOPIC_CHECKS, as_text, case_error, check_title, is_error
from app.specs.definition import CheckName

Outcome = Literal["failed", "errored"]


class Cause(Model):
    verdict: Outcome
    # The check's name; None when the whole case errored.
    check: str | None
    cause: str
    # Each repeat counts. A case that failed in two ways is in two groups.
    count: int
    positions: list[int]
    test_numbers: list[int]


def group_by_cause(results: list[CaseResult]) -> list[Cause]:
    """The commonest first."""
    groups: dict[tuple[Outcome, str | None, str], list[CaseResult]] = {}
    for case in results:
        if case.verdict is not None:
            for key in dict.fromkeys(_causes(case)):
                groups.setdefault(key, []).append(case)
    causes = []
    for (verdict, check, cause), cases in groups.items():
        numbers = {case.position: case.test_number for case in cases}
        causes.append(
            Cause(
                verdict=verdict,
                check=check,
                cause=cause,
                count=len(cases),
                positions=list(numbers),
                test_numbers=list(numbers.values()),
            )
        )
    return sorted(causes, key=lambda cause: -cause.count)


def names_in(value: JsonValue) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _causes(case: CaseResult) -> Iterator[tuple[Outcome, str | None, str]]:
    error = case_error(case)
    if error:
        yield "errored", None, shorten(error)
    for check in case.test_results:
        if check.verdict == "failed":
            yield "failed", check.name, _failure(check)
        elif is_error(check) and not error:
            yield "errored", check.name, shorten(f"{check_title(check)}: {check.reason}")


def _failure(check: CheckResult) -> str:
    """Words shared by the cases that failed in one way. A judge's reasons differ every time, so they are left out."""
    expected, actual = shorten(as_text(check.expected_value), 80), shorten(as_text(check.actual_value), 80)
    if check.name in TOPIC_CHECKS:
        return f"Routed to {actual or 'no topic'} instead of {expected}"
    if check.name == CheckName.FORBIDDEN_ACTIONS:
        return f"Used one of the forbidden actions {expected}"
    if check.name in (CheckName.ACTIONS, "evaluator.planner_actions_assertion"):
        return f"Expected the actions {expected}, used {actual if check.actual_value else 'none'}"
    return f"{check_title(check)} failed"
