"""What every connector offers, and what comes back from an agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import JsonValue

from app.kit.calls import Usage
from app.kit.models import KnownJson, Model
from app.specs.definition import Message

Observable = Literal["topic", "actions"]


class AgentError(Exception):
    """The agent gave no usable reply. The message is the cause, for a person, and holds no credential."""


class Action(Model):
    name: str
    input: KnownJson = None
    output: KnownJson = None
    latency_ms: float | None = None


class Reply(Model):
    response: str
    topic: str | None = None
    actions: list[Action] = []
    # Of the request that was answered: waits for a slot, the rate cap or a resend are not the agent's time.
    latency_ms: float = 0
    usage: Usage | None = None
    # For a model behind the agent: its name, and the text it was sent if that is not the utterance.
    model: str | None = None
    prompt: str | None = None

    @property
    def is_empty(self) -> bool:
        """An agent may route or act without a word, but a reply with nothing at all in it shows nothing."""
        return not (self.response.strip() or self.topic or self.actions)


@dataclass(frozen=True)
class SessionStart:
    # Already of the types that the agent declares, and without `$Context.`.
    variables: dict[str, JsonValue] = field(default_factory=dict)
    # Earlier conversation, given only to a connector that `takes_history`.
    history: list[Message] = field(default_factory=list)
    tool_results: dict[str, JsonValue] = field(default_factory=dict)
    traceparent: str | None = None
    # Shown the body of each answer to a message, with credentials removed.
    listener: Callable[[str], None] | None = None

    @property
    def headers(self) -> dict[str, str]:
        """What every request of the session carries."""
        return {"traceparent": self.traceparent} if self.traceparent else {}


class Session(Protocol):
    @property
    def id(self) -> str: ...

    async def send(self, utterance: str) -> Reply: ...

    async def close(self) -> None:
        """Never raises: a session that cannot be closed has still been observed."""


class Connector(Protocol):
    @property
    def takes_history(self) -> bool: ...

    @property
    def unobservable(self) -> dict[Observable, str]:
        """What this agent cannot report, each with the reason."""

    async def open(self, start: SessionStart) -> Session: ...
