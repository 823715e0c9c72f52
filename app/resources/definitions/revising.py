"""A new revision that was made by editing an earlier one."""

import asyncio

from app.kit.errors import Conflict, InvalidFile, Problem
from app.resources.access.schemas import Caller
from app.resources.definitions.schemas import Revision, SavedRevision, Upload
from app.resources.definitions.service import read_upload, save_upload
from app.resources.runtime import Runtime
from app.specs.definition import Definition
from app.specs.reading import JSON, XML
from app.specs.writing import Written, write_definition


async def revise(runtime: Runtime, caller: Caller, base: Revision, edited: Definition) -> SavedRevision:
    """It goes through a file and back, so it is checked by the same rules as any upload."""
    file = await asyncio.to_thread(_written, edited, base.media_type)
    try:
        upload = await read_upload(runtime, base.name, file.content, file.media_type)
    except InvalidFile as error:
        # Nobody has seen this file, so its lines would mislead.
        raise InvalidFile([Problem(problem.message) for problem in error.problems]) from None
    return await save_after(runtime, caller, base, upload)


async def save_after(runtime: Runtime, caller: Caller, base: Revision, upload: Upload) -> SavedRevision:
    """Refused if someone else has saved since `base`, as their change would be lost."""
    async with runtime.database.write() as transaction:
        saved = await save_upload(transaction, caller, upload)
        if saved.changed and saved.revision != base.revision + 1:
            raise Conflict(
                f"{base.name} has changed since revision {base.revision}, which you edited. "
                "Copy what you wrote, reload the page and make the change again"
            )
    return saved


def _written(definition: Definition, media_type: str) -> Written:
    """In the format that it had, if that holds all of it. YAML always does."""
    if media_type in (XML, JSON):
        file = write_definition(definition, "xml" if media_type == XML else "json")
        if not file.warnings:
            return file
    return write_definition(definition, "yaml")
