"""The base of every JSON document that Proctor reads, stores or returns."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, GetPydanticSchema, JsonValue
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

# A value that was checked when it was read. Checking JsonValue again takes a call into Python for each of its parts.
KnownJson = Annotated[JsonValue, GetPydanticSchema(lambda source, handler: core_schema.any_schema())]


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
