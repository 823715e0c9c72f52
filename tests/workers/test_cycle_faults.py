"""Cycles and generations, with their worker killed midway."""

import asyncio

import pytest

from tests.support import cycles
from tests.support.api import eventually, proctor_in_process
from tests.support.cycles import TOPICS, audit_kinds, case_writer, items, make_cycle

model, overrides = cycles.model, cycles.overrides
pytestmark = [pytest.mark.faults, pytest.mark.parametrize("mode", ["service"])]


@pytest.fixture
async def api(settings, agent, shell, overrides):
    """With no worker of its own: the shell's are real processes."""
    names = ("database_url", "redis_url", "secret_key")
    secrets = {name: getattr(settings, name).get_secret_value() for name in names}
    shell.set(**secrets, **overrides, outbound_allow="127.0.0.1", lease_seconds=2)
    async with proctor_in_process(settings, workers=0) as client:
        await client.put("/v1/agents/Desk", agent.config(topics=TOPICS))
        yield client


def hang_on(model, wanted):
    """Requests for which `wanted` holds get no reply. Returns their list, and the function that ends this."""
    usual, hung = model.default, []

    async def reply(body):
        if model.default is reply and wanted(body["messages"][-1]["content"]):
            hung.append(body)
            await eventually(lambda: model.default is usual, 60)
        return usual(body)

    model.default = reply
    return hung, lambda: setattr(model, "default", usual)


@pytest.mark.parametrize("kind", ["agent", "prompt"])
async def test_a_cycle_keeps_its_audit_counts(api, agent, model, shell, kind):
    """At the kill one entry is done, one is being verified, and one is with the agent or the prompt's model."""
    await api.put("/v1/prompts/Echo", {"template": "{{text}}"})
    await api.put("/v1/prompts/Review", {"template": "Polite?", "connector": {"url": model.url, "model": "own"}})
    texts = ["done", "verifying", "hold on"]
    await api.post("/v1/records", [{"id": text, "text": text} for text in texts])
    entries = [{"externalId": n, "input": [text] if kind == "agent" else text} for n, text in enumerate(texts)]
    path = await make_cycle(
        api, entries, verificationPrompt="Review", **({"prompt": "Echo"} if kind == "prompt" else {})
    )
    hung, recover = hang_on(model, lambda text: text == "hold on" or ("<audit>" in text and "verifying" in text))
    worker = await asyncio.to_thread(shell.worker)
    run_id = (await api.post(f"{path}/run"))["runId"]
    await eventually(lambda: len(hung) + agent.heard["hold on"] == 2)
    await eventually(lambda: items(api, f"{path}/results"))

    worker.kill()
    recover()
    agent.release()
    assert (await api.get(path))["status"] == "Running"
    await asyncio.to_thread(shell.worker)

    assert (await api.finish(run_id))["verdict"] == "passed"
    assert await audit_kinds(api, run_id) == [kind] * 3 + ["verification"] * 3
    asked = [request["utterance"] for request in agent.requests] + [
        body["messages"][-1]["content"] for body in model.bodies
    ]
    assert [asked.count(text) for text in texts] == [1, 1, 2]
    rows = await items(api, f"{path}/results")
    assert len({row[key] for row in rows for key in ("auditId", "verificationAuditId")} - {None}) == 6
    assert (await api.call("PATCH", path, {"status": "Draft"})).status == 200
    again = await cycles.run_cycle(api, path)
    assert len(await audit_kinds(api, again["runId"])) == len(await items(api, f"{path}/results")) == 6


async def test_a_generation_goes_on_from_its_last_round(api, model, shell):
    model.default = case_writer()
    hung, recover = hang_on(model, lambda text: "<alreadyWritten>" in text)
    worker = await asyncio.to_thread(shell.worker)
    job_id = (await api.post("/v1/generations", {"agent": "Desk", "count": 30}))["runId"]
    await eventually(lambda: len(hung) == 2)

    worker.kill()
    recover()
    await asyncio.to_thread(shell.worker)

    job = await api.get(f"/v1/generations/{job_id}?wait=60")
    assert (job["status"], job["cases"], job["calls"], len(model.bodies)) == ("COMPLETED", 30, 5, 7)
    assert await audit_kinds(api, job_id) == ["generation"] * 5
    assert [(each["cases"], each["revision"]) for each in await items(api, "/v1/definitions")] == [(30, 1)]
