"""Finding each case of one run in another, and the checks on which the two can be compared."""

import json
from collections import deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from app.engine.results import CaseInputs, CaseResult
from app.evaluators.verdicts import CheckResult, Verdict, case_verdict
from app.reports.repeats import by_position
from app.reports.run import RunResults

_sorted_json = json.JSONEncoder(sort_keys=True).encode


class RunCase(NamedTuple):
    """A case in one run, with all its repeats."""

    repeats: list[CaseResult]
    inputs: Hashable
    # What it asks of the agent; and those of them that the run was able to look at.
    checks: frozenset[Hashable]
    made: frozenset[Hashable]

    @property
    def id(self) -> str | None:
        return self.repeats[0].id

    def verdicts(self, other: "RunCase | None") -> list[Verdict | None]:
        """Each repeat's verdict on the checks that both runs made alike, so that editing a suite is no regression."""
        if other is None or not other.made or self.made <= other.made:
            return [result.verdict for result in self.repeats]
        return [
            case_verdict(check for check in result.test_results if _demand(check) in other.made)
            if result.verdict and not result.error_message
            else result.verdict and "errored"
            for result in self.repeats
        ]


class Match(NamedTuple):
    """Without `before` the case was added; without `now`, removed."""

    before: RunCase | None
    now: RunCase | None


# From the surest to the loosest. Inputs come before ids, which some files derive from a case's place.
_KEYS: tuple[Callable[[RunCase], Hashable], ...] = (
    lambda case: (case.id, case.inputs, case.checks),
    lambda case: (case.inputs, case.checks),
    lambda case: case.id and (case.id, case.inputs),
    lambda case: case.inputs,
    lambda case: case.id,
)


def match_cases(current: RunResults, baseline: RunResults) -> list[Match]:
    """In the current run's order, then the removed cases. Cases that nothing tells apart pair off in order."""
    cases, left = _cases(current), dict(enumerate(_cases(baseline)))
    partners: dict[int, RunCase] = {}
    for key in _KEYS:
        waiting: dict[Hashable, deque[int]] = {}
        for index, case in left.items():
            if (value := key(case)) is not None:
                waiting.setdefault(value, deque()).append(index)
        for index, case in enumerate(cases):
            if index not in partners and (queue := waiting.get(key(case))):
                partners[index] = left.pop(queue.popleft())
    removed = [Match(case, None) for case in left.values()]
    return [Match(partners.get(index), case) for index, case in enumerate(cases)] + removed


def _cases(results: RunResults) -> list[RunCase]:
    cases = []
    for repeats in by_position(results.test_cases):
        fullest = next((result for result in repeats if result.verdict in ("passed", "failed")), repeats[0])
        asked = [check for check in fullest.test_results if check.skip_reason != "notSpecified"]
        demands = [_demand(check) for check in asked]
        made = (demand for demand, check in zip(demands, asked, strict=True) if check.verdict != "skipped")
        cases.append(RunCase(repeats, _inputs_key(fullest.inputs), frozenset(demands), frozenset(made)))
    return cases


def _inputs_key(inputs: CaseInputs) -> Hashable:
    rest = inputs.model_dump(exclude_defaults=True, exclude={"utterance"})
    return inputs.utterance, _sorted_json(rest) if rest else ""


def _demand(check: CheckResult) -> Hashable:
    expected = check.expected_value
    return check.name, check.turn, check.threshold, expected if isinstance(expected, str) else _sorted_json(expected)
