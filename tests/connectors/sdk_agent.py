"""An agent served by the official a2a-sdk."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from a2a.helpers.proto_helpers import new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Librarian(AgentExecutor):
    def __init__(self):
        self.heard = []
        self.cancelled = []

    async def execute(self, context, event_queue):
        said = context.get_user_input()
        self.heard.append(context)
        if said == "Hello":
            card = context.metadata.get("contextVariables", {}).get("card")
            await event_queue.enqueue_event(new_text_message(f"Hello, {card}", context_id=context.context_id))
            return
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if said == "Renew":
            await task.requires_input(task.new_agent_message([new_text_part("Which book?")]))
        elif said == "Crash":
            await task.failed(task.new_agent_message([new_text_part("The catalogue is down")]))
        else:
            trace = {"topic": "Loans", "actions": [{"name": "Renew_Loan", "input": {"title": said}}]}
            await task.add_artifact([new_text_part(f"Renewed {said}."), new_data_part(trace)])
            await task.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def serving(binding, version, tenant=None):
    listener = socket.create_server(("127.0.0.1", 0))
    agent = Librarian()
    agent.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    interface = AgentInterface(url=agent.url, protocol_binding=binding, protocol_version=version, tenant=tenant)
    card = AgentCard(
        name="Librarian",
        description="Renews loans",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="renew", name="Renew", description="Renews a loan", tags=["loans"])],
    )
    handler = DefaultRequestHandler(agent, InMemoryTaskStore(), card)
    if binding == "JSONRPC":
        routes = create_jsonrpc_routes(handler, "/", enable_v0_3_compat=version == "0.3")
    else:
        routes = create_rest_routes(handler)
    application = Starlette(routes=[*create_agent_card_routes(card), *routes])
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, lifespan="off"))
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield agent
    finally:
        server.should_exit = True
        await running
