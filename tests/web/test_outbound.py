"""The outbound policy of a service, at every place where a URL comes in. The only target is the test's own agent."""

import pytest
from aiohttp import web

from tests.support.api import eventually
from tests.support.scripted_agent import suite

ADVICE = "list it in PROCTOR_OUTBOUND_ALLOW"


@pytest.fixture
def mode():
    return "service"


@pytest.mark.parametrize("overrides", [{"outbound_allow": ""}])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_is_refused_wherever_it_is_given(api, agent, host):
    url = agent.url.replace("127.0.0.1", host)
    webhook = await api.post("/v1/webhooks", {"url": url})
    oauth = {"tokenUrl": url, "clientId": "proctor", "clientSecret": "secret"}
    for connector in ({}, {"oauth": oauth}, {"kind": "openai", "model": "any"}, {"kind": "a2a"}):
        await api.put("/v1/agents/Desk", {"connector": {"url": url, **connector}})
        (case,) = (await api.run(suite(1)))["testCases"]
        assert (case["verdict"], ADVICE in case["errorMessage"]) == ("errored", True)
        assert ADVICE in (await api.call("POST", "/v1/agents/Desk/check", {})).text

    await api.put("/v1/records/near", {"Name": "Acme"})
    await api.put("/v1/prompts/Own", {"template": "Hello", "connector": {"url": url, "model": "any"}})
    cycle = f"/v1/test-cycles/{(await api.post('/v1/test-cycles', {'name': 'Asks', 'prompt': 'Own'}))['id']}"
    await api.put("/v1/record-sources/Far", {"url": url + "?id={id}"})
    await api.put(f"{cycle}/attachments/a.json", [{"externalId": each, "input": each} for each in ("near", "far")])
    results = await api.finish((await api.post(f"{cycle}/run"))["runId"])
    assert [ADVICE in case["errorMessage"] for case in results["testCases"]] == [True, True]
    assert ADVICE in (await api.call("GET", "/v1/records/far")).text

    async def failed():
        return (await api.get(f"/v1/webhooks/{webhook['id']}/deliveries?status=failed"))["items"]

    assert ADVICE in (await eventually(failed))[0]["lastError"]
    assert agent.requests == []


@pytest.mark.parametrize("overrides", [{"outbound_allow": "localhost"}])
async def test_a_listed_name_opens_that_name_only_and_a_redirect_is_not_followed(api, agent):
    assert (await api.run(suite(["by address"])))["verdict"] == "errored"
    await api.put("/v1/agents/Desk", {"connector": {"url": agent.url.replace("127.0.0.1", "localhost")}})
    assert (await api.run(suite(["by name"])))["verdict"] == "passed"
    agent.on_message = lambda body: web.Response(status=307, headers={"Location": "/chat"})
    assert (await api.run(suite(["redirected"])))["verdict"] == "errored"
    assert agent.heard == {"by name": 1, "redirected": 1}
