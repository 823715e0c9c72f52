"""Reading a file of labelled rows: one JSON object a line."""

from typing import Self

from pydantic import ConfigDict, Field, JsonValue, ValidationError, model_validator

from app.judges.base import MAX_SCORE, PASS_SCORE, Metric, Question
from app.kit.models import Model
from app.kit.responses import BadJson, parse_json
from app.specs.definition import Message
from app.specs.explaining import explain
from app.specs.trees import Findings, decode, refusal

_NEED_EXPECTED = (Metric.OUTCOME, Metric.RUBRIC, Metric.SIMILARITY)


class Row(Model):
    """Other keys are the team's own notes, and are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    utterance: str
    response: str
    # Whether the response should pass.
    label: bool
    expected: str | None = None
    id: str | None = None
    source: str | None = None
    metric: Metric = Metric.OUTCOME
    threshold: float = Field(PASS_SCORE, ge=0, le=MAX_SCORE)
    history: list[Message] = []
    actions: list[dict[str, JsonValue]] = []

    @model_validator(mode="after")
    def _has_an_expectation(self) -> Self:
        if self.metric in _NEED_EXPECTED and not (self.expected or "").strip():
            raise ValueError(f"'expected' is missing, and the metric {self.metric} needs it")
        return self

    @property
    def question(self) -> Question:
        """Nothing that would give the label away."""
        asked = self.model_dump(include={"metric", "utterance", "response", "expected", "history", "actions"})
        return Question(**asked, whole_conversation=self.metric is Metric.TASK_RESOLUTION)


def read_rows(data: bytes) -> dict[int, Row]:
    """The rows by line number. Raises InvalidFile with every bad line."""
    rows: dict[int, Row] = {}
    findings = Findings()
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(decode(data).split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = parse_json(line)
            if isinstance(value, dict):
                rows[number] = Row.model_validate(
                    {key.lower(): item for key, item in value.items() if item is not None}
                )
            else:
                findings.error("the line is not a JSON object; write one object on each line", number)
        except BadJson as problem:
            findings.error(f"the line is {problem}; write one JSON object on each line", number)
        except ValidationError as error:
            for cause in error.errors():
                findings.error(explain(cause, Row), number)
    findings.refuse_if_wrong()
    if not rows:
        raise refusal("the file has no rows", 1)
    return rows
