"""The base of every JSON document that Proctor reads, stores or returns."""

from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """snake_case in Python, camelCase in JSON."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        # A command pays only for the models that it uses.
        defer_build=True,
    )


class Input(Model):
    """Something a user writes, where an unknown key is a mistake and not something to ignore."""

    model_config = ConfigDict(extra="forbid")


def now() -> datetime:
    return datetime.now(UTC)
