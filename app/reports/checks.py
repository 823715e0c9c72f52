"""How reports name checks and cases, and show their values."""

import json

from pydantic import JsonValue

from app.engine.results import CaseResult
from app.evaluators.verdicts import CheckResult
from app.specs.definition import CheckName

TOPIC_CHECKS = frozenset({CheckName.TOPIC, "evaluator.planner_topic_assertion"})
ACTION_CHECKS = frozenset({CheckName.ACTIONS, CheckName.FORBIDDEN_ACTIONS, "evaluator.planner_actions_assertion"})
OUTCOME_CHECKS = frozenset({CheckName.OUTCOME, "evaluator.bot_response_rating"})
METRIC_CHECKS = frozenset(
    {
        CheckName.LATENCY,
        CheckName.COMPLETENESS,
        CheckName.COHERENCE,
        CheckName.CONCISENESS,
        CheckName.INSTRUCTION_ADHERENCE,
        CheckName.FACTUALITY,
        CheckName.TASK_RESOLUTION,
    }
)

UNFINISHED = "The case has not finished."

_TITLES: dict[str, str] = {
    CheckName.TOPIC: "Topic",
    CheckName.ACTIONS: "Action",
    CheckName.OUTCOME: "Outcome",
    CheckName.HANDOFF: "Handoff",
    CheckName.LATENCY: "Latency",
    CheckName.INSTRUCTION_ADHERENCE: "Instruction adherence",
}
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def check_title(check: CheckResult) -> str:
    return (
        check.label or _TITLES.get(check.name) or check.name.removeprefix("evaluator.").replace("_", " ").capitalize()
    )


def is_error(check: CheckResult) -> bool:
    """We could not tell, and nobody accepted that."""
    return check.verdict == "errored" or check.unverified


def case_error(case: CaseResult) -> str | None:
    """What went wrong with a case as a whole, as opposed to one of its checks."""
    if case.verdict is None:
        return UNFINISHED
    if case.step_errors:
        return case.step_errors[0].message
    if case.verdict != "errored" and not case.error_message:
        return None
    reasons = [check.reason for check in case.test_results if check.verdict == "errored"]
    if not case.error_message:
        return None if reasons else "The case errored."
    # When the agent answered, the message may only repeat why one check errored.
    return None if case.error_message in reasons and reply(case) is not None else case.error_message


def had_error(case: CaseResult) -> bool:
    """A failed case's verdict hides its errored checks."""
    return bool(case_error(case)) or any(check.verdict == "errored" for check in case.test_results)


def case_id(case: CaseResult) -> str:
    return case.id or str(case.test_number)


def repeat_suffix(case: CaseResult, repeats: int) -> str:
    return f" (repeat {case.repeat})" if repeats > 1 else ""


def asked(case: CaseResult) -> str:
    """What a case opens with, whichever kind it is."""
    inputs = case.inputs
    if inputs.simulated_user:
        return inputs.utterance or inputs.simulated_user.goal
    return inputs.utterance or ", ".join(f"{name}={value}" for name, value in inputs.prompt_inputs.items())


def reply(case: CaseResult) -> str | None:
    return case.generated_data.generated_response or case.generated_data.outcome


def as_text(value: JsonValue) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else _to_json(value)


def percent(share: float | None) -> str:
    """Never rounded up to all, or down to none."""
    if share is None:
        return "n/a"
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"
