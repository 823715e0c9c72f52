"""The result of one case: stored as it is, and never edited."""

from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from app.evaluators.verdicts import CheckResult, Verdict
from app.kit.calls import Usage
from app.kit.models import KnownJson, Model
from app.specs.definition import Message, SimulatedUser


class CaseInputs(Model):
    """What a case sends. Two cases with equal inputs hold the same conversation."""

    # The first message, for a case that has several.
    utterance: str | None = None
    turns: list[str] = Field(default_factory=list)
    simulated_user: SimulatedUser | None = None
    prompt_inputs: dict[str, str] = Field(default_factory=dict)
    context_variables: dict[str, JsonValue] = Field(default_factory=dict)
    conversation_history: list[Message] = Field(default_factory=list)
    tool_results: dict[str, JsonValue] = Field(default_factory=dict)


class GeneratedData(Model):
    """What the agent did in its last turn, and the conversation that led there."""

    topic: str | None = None
    actions_sequence: list[str] = Field(default_factory=list)
    outcome: str | None = None
    generated_response: str | None = None
    session_id: str | None = None
    # A list of lists of {"function": {"name", "input", "output"}, "executionLatency"}, as in Testing Center.
    invoked_actions: list[list[dict[str, KnownJson]]] = Field(default_factory=list)
    latency_ms: float | None = None
    usage: Usage | None = None
    history_mode: Literal["context", "replayed"] | None = None
    # The turns that were really exchanged; left empty when the utterance and the outcome are all of them.
    conversation: list[Message] = Field(default_factory=list)


class StepError(Model):
    id: str
    message: str


class CaseResult(Model):
    position: int
    # From 1.
    repeat: int = 1
    test_number: int
    id: str | None = None
    name: str | None = None
    description: str | None = None
    tags: list[str] = Field(default_factory=list)
    # None only on a placeholder for a case that has not finished; such a one is never stored.
    verdict: Verdict | None
    status: Literal["NEW", "COMPLETED", "ERROR"]
    error_message: str | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    inputs: CaseInputs
    generated_data: GeneratedData = Field(default_factory=GeneratedData)
    test_results: list[CheckResult]
    traceparent: str | None = None
    # Only for run-eval jobs: each step's output, and the steps that failed.
    outputs: list[dict[str, KnownJson]] = Field(default_factory=list)
    step_errors: list[StepError] = Field(default_factory=list)
