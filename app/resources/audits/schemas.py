from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue

from app.kit.models import Input, Model

AuditKind = Literal["agent", "prompt", "judge", "verification", "simulatedUser", "generation", "change"]


class Audit(Model):
    id: int
    kind: AuditKind
    actor: str = Field(description="The id of the key that started the job or made the change, or `local`")
    subject: str = Field(description="The agent or prompt under test; for a change, what changed, as `agent/NAME`")
    model: str | None
    run_id: str | None
    cycle_id: str | None
    position: int | None
    repeat: int | None
    start_time: datetime
    end_time: datetime
    detail: JsonValue = Field(description="What was sent and received, or what changed")


class AuditFilter(Input):
    run_id: str | None = None
    cycle_id: str | None = None
    position: int | None = Field(None, ge=0, lt=2**31)
    kind: AuditKind | None = None
    actor: str | None = None
    subject: str | None = None
    since: datetime | None = None
    until: datetime | None = None
