"""A check that a user wrote in Python, and the plugins that this process has loaded."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from pydantic import JsonValue

from agent_proctor.checks.base import Check, Parameter, Placement
from agent_proctor.checks.evidence import Evidence, call_failed
from agent_proctor.checks.findings import Finding, Undecidable, Unsupported
from agent_proctor.kit.json_values import Plain, as_structure
from agent_proctor.kit.text import shorten

if TYPE_CHECKING:
    from agent_proctor.checks.plugin_functions import PluginFunction
    from agent_proctor.model.reply import Observable, Reply

HOW_TO_LOAD = "load its plugin with --plugin, or with PROCTOR_PLUGINS on a server and on each of its workers"


@dataclass
class Plugins:
    # The files and modules, for the processes in which the checks run.
    sources: list[str] = field(default_factory=list)
    # By name, in lower case.
    functions: dict[str, PluginFunction] = field(default_factory=dict)


loaded = Plugins()


class PluginCheck(Check):
    """It also stands for any stored check whose name this process does not know. `arguments` holds texts."""

    parameters = ()
    covers_every_turn = True

    @classmethod
    def from_parameters(cls, name: str, given: Sequence[Parameter]) -> Self:
        """Raises ValueError with what is wrong, as far as this process can tell without the plugin."""
        function = loaded.functions.get(name.lower())
        name, known = (function.name, function.parameters) if function else (name, ())
        if {"name", "value"} <= set(known) and len(given) == 1 and given[0].name not in known:
            # `{name: A, value: B}` was read as the long way to write one parameter.
            given = [Parameter("name", given[0].name), Parameter("value", given[0].value)]
        values: dict[str, Any] = {}
        for parameter in given:
            key = next((key for key in known if key.lower() == parameter.name.lower()), parameter.name)
            if key in values:
                raise ValueError(f"{name} is given '{shorten(key, 80)}' twice")
            if parameter.is_reference:
                raise ValueError(f"'{shorten(key, 80)}' of {name} cannot be a reference; only comparisons take one")
            values[key] = parameter.value
        texts = {key: _as_typed(value) for key, value in sorted(values.items()) if value is not None}
        for key, converted in (function.convert(texts) if function else {}).items():
            if isinstance(converted, str) and not isinstance(values[key], str):
                raise ValueError(f"'{key}' of {name} must be text; put text that starts with '[' or '{{' in quotes")
        return cls(name=name, arguments=dict(texts))

    def placed(self, at: Placement) -> Self:
        placed = super().placed(at)
        placed.failed_action_pattern = at.failed_action_pattern
        return placed

    async def evaluate(self, evidence: Evidence) -> Finding:
        pool = evidence.grader.plugin_pool
        if self.name.lower() not in loaded.functions or pool is None:
            raise Undecidable(
                f"The check '{shorten(self.name, 80)}' is unknown to the process that graded this case: "
                f"{HOW_TO_LOAD}, then regrade the run. If a later release of Proctor has it, upgrade"
            )
        answer = await pool.run(
            loaded.sources, self.name, {"arguments": self.arguments, "turns": self._turns(evidence)}
        )
        if answer["verdict"] in ("unsupported", "errored"):
            raise (Unsupported if answer["verdict"] == "unsupported" else Undecidable)(answer["reason"])
        passed = answer["verdict"] == "passed"
        given: JsonValue = {name: as_structure(text) for name, text in self.arguments.items()}
        return Finding(None if passed else answer["reason"], passed, given or True)

    def lacked(self, evidence: Evidence, reason: str | None) -> bool:
        """Whether it errored for want of something from the agent, and not for a fault of its own."""
        return any(reply.incomplete and reply.incomplete == reason for reply in evidence.replies())

    def _turns(self, evidence: Evidence) -> list[dict[str, Any]]:
        replies = evidence.replies()
        exchanges = [each for each in evidence.exchanges[evidence.first :] if each.reply]
        return [
            {
                "utterance": exchange.utterance,
                "response": reply.response,
                "topic": reply.topic,
                "actions": [
                    {
                        "name": action.name,
                        "input": action.input,
                        "output": action.output,
                        "failed": call_failed(action, self.failed_action_pattern),
                    }
                    for action in reply.actions
                ],
                "gaps": dict(_gaps(evidence, reply, any_topic=any(each.topic for each in replies))),
            }
            for exchange, reply in zip(exchanges, replies, strict=True)
        ]


def _gaps(evidence: Evidence, reply: Reply, *, any_topic: bool) -> Iterator[tuple[Observable, dict[str, str]]]:
    """What was not observed in this reply, with what becomes of a check that reads it."""
    parts: tuple[Observable, ...] = ("topic", "actions")
    for part in parts:
        if reason := evidence.transcript.unobservable.get(part):
            yield part, {"verdict": "unsupported", "reason": reason}
        elif reply.incomplete:
            yield part, {"verdict": "errored", "reason": reply.incomplete}
        elif reason := reply.unobserved.get(part):
            yield part, {"verdict": "unsupported", "reason": reason}
        elif part == "topic" and not any_topic:
            yield part, {"verdict": "unsupported", "reason": "the agent's reply named no topic"}


def _as_typed(value: Any, *, inside: bool = False) -> str:
    """A scalar as it was typed, and a list or a mapping as JSON whose numbers keep their spelling."""
    if isinstance(value, dict):
        pairs = (f"{_as_typed(str(key), inside=True)}: {_as_typed(each, inside=True)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_as_typed(each, inside=True) for each in value)}]"
    if isinstance(value, str) and not inside:
        return str(value)
    return value.lower() if isinstance(value, Plain) else json.dumps(value, ensure_ascii=False)
