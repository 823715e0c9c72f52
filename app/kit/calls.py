"""The record of one call to a model, kept for audits and token counts."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from app.kit.models import Model

Purpose = Literal["judge", "verification", "simulatedUser", "generation"]


class Usage(Model):
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
        )


class ModelCall(Model):
    purpose: Purpose
    model: str
    request: JsonValue
    reply: str | None = None
    error: str | None = None
    usage: Usage = Usage()
    cached: bool = False
    start_time: datetime
    end_time: datetime
