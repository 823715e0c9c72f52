"""Routes for whoever runs the service."""

import asyncio

from fastapi import APIRouter

from app.kit.errors import Unavailable
from app.kit.models import Model
from app.resources.routing import Services
from app.tables.migrating import require_schema

router = APIRouter(tags=["operations"], generate_unique_id_function=lambda route: route.name)

_READY_SECONDS = 3


class Health(Model):
    status: str = "ok"


@router.get("/healthz")
async def health() -> Health:
    """The process is alive."""
    return Health()


@router.get("/readyz", responses={503: {"description": "Not ready, with the cause"}})
async def readiness(runtime: Services) -> Health:
    """The database answers and has the current schema, and the queue answers."""
    try:
        async with asyncio.timeout(_READY_SECONDS):
            await require_schema(runtime.database)
    except TimeoutError:
        raise Unavailable(f"The database did not answer within {_READY_SECONDS} seconds") from None
    if not await runtime.queue.reachable():
        raise Unavailable("Redis is out of reach. Runs are still accepted, and start when it is back")
    return Health()
