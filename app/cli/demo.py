"""`proctor demo`: the example suite against the example agent, through the API and a worker."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from app.cli import options as flags
from app.cli.running import run_async, settle_in
from app.cli.terminal import Exit, leave, tell
from app.kit.folders import shipped_folder

if TYPE_CHECKING:
    from app.cli.client import Client

_AGENT = "Shop_Desk"
_SUITE = "Shop_Desk_Checks"
_NO_JUDGE = """
The outcome checks were skipped, as they need a judge. Either set PROCTOR_JUDGE_URL and PROCTOR_JUDGE_MODEL to an
OpenAI-compatible server, or use the local judge: `make demo JUDGE=local` in a checkout, or with the `local` extra
installed, `proctor demo --judge local`."""


def demo(judge: flags.Judge = None, result_format: flags.Format = None, verbose: flags.Verbose = False) -> None:
    """Run the example suite against the example agent. It stores nothing, and needs nothing set up."""
    from app.cli.following import Reporting, follow
    from app.resources.runs.schemas import RunOptions

    async def work() -> Exit:
        async with _throwaway_server() as client, _example_agent("v1") as agent_url:
            settings = client.settings
            # Not the local judge unasked, even if it is installed: it downloads a model.
            kind = judge.value if judge else settings.judge or ("llm" if settings.judge_url else "none")
            await _register(client, agent_url, "v1")
            started = await client.start_stored({"definition": _SUITE}, None, RunOptions(judge=kind))
            code = await follow(client, started.run_id, Reporting(format=result_format, verbose=verbose))
            if kind == "none":
                tell(_NO_JUDGE)
            return code

    leave(run_async(work()))


async def _register(client: "Client", agent_url: str, version: str) -> None:
    from app.cli.client import route
    from app.cli.inputs import read_agent_file

    examples = shipped_folder("examples")
    agent = read_agent_file(str(examples / "agent.yaml")).model_dump(mode="json")
    agent["connector"]["url"], agent["version"] = agent_url, version
    await client.request("PUT", route("agents", _AGENT), body=agent)
    suite = (examples / "suite.yaml").read_bytes()
    await client.request("PUT", route("definitions", _SUITE), body=suite, media_type="application/yaml")


@asynccontextmanager
async def _throwaway_server() -> AsyncIterator["Client"]:
    from app.cli.remote import RemoteClient
    from app.kit.settings import load_settings
    from app.main import create_app
    from app.resources.access.schemas import KeyCreate
    from app.resources.access.service import create_key, local_caller
    from app.web.server import serving
    from app.workers.startup import open_runtime, working

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="proctor-demo-")))
        settings = load_settings().model_copy(update={"data_dir": folder, "database_url": None, "redis_url": None})
        runtime = await stack.enter_async_context(open_runtime(settings))
        await stack.enter_async_context(working(runtime, patience=0))
        url = await stack.enter_async_context(serving(create_app(runtime), "127.0.0.1", 0))
        key = await create_key(runtime, await local_caller(runtime), KeyCreate(role="admin", name="demo"))
        client = RemoteClient(settings, url, url, key.key)
        stack.push_async_callback(client.close)
        settle_in()
        yield client


@asynccontextmanager
async def _example_agent(version: str) -> AsyncIterator[str]:
    import runpy

    from aiohttp import web

    runner = web.AppRunner(runpy.run_path(str(shipped_folder("examples") / "agent.py"))["create_app"](version))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/chat"
    finally:
        await runner.cleanup()
