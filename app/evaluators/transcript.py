"""Everything that was said in one case. Grading reads nothing else."""

from datetime import datetime
from typing import Literal

from app.connectors.base import Observable, Reply
from app.kit.models import Model


class Exchange(Model):
    """One message to the agent, with its reply or the reason that there was none."""

    step_id: str
    session_id: str | None = None
    utterance: str
    reply: Reply | None = None
    error: str | None = None


class Transcript(Model):
    start_time: datetime
    end_time: datetime
    exchanges: list[Exchange] = []
    # Why the conversation stopped early, if it did.
    error: str | None = None
    history_mode: Literal["context", "replayed"] | None = None
    unobservable: dict[Observable, str] = {}
    traceparent: str | None = None
