from fastapi import FastAPI

from app.salesforce import evaluations, metadata, org, testing
from app.salesforce.routing import unrouted


def mount(app: FastAPI) -> None:
    for router in (org.router, testing.router, metadata.router, evaluations.router, unrouted):
        app.include_router(router)
