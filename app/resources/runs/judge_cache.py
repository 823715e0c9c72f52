"""Judges' replies, kept per workspace so that an identical request costs nothing and gets the same verdict."""

from sqlalchemy import select

from app.kit.database import Database, outlast
from app.tables.runs import judge_replies


class StoredJudgeCache:
    def __init__(self, database: Database, workspace_id: str) -> None:
        self._database = database
        self._workspace_id = workspace_id

    async def get(self, key: str) -> str | None:
        async def look() -> str | None:
            async with self._database.read() as reader:
                query = select(judge_replies.c.reply).filter_by(workspace_id=self._workspace_id, key=key)
                reply: str | None = await reader.scalar(query)
                return reply

        return await outlast(look)

    async def put(self, key: str, reply: str) -> None:
        async def keep() -> None:
            async with self._database.write() as transaction:
                insert = transaction.upsert(judge_replies).values(workspace_id=self._workspace_id, key=key, reply=reply)
                await transaction.execute(insert.on_conflict_do_nothing())

        await outlast(keep)
