import json

import pytest

from tests.support import cycles
from tests.support.api import proctor_in_process
from tests.support.cycles import items, make_cycle, run_cycle
from tests.support.model_server import ModelServer, failure

model, overrides = cycles.model, cycles.overrides
embedded_only = pytest.mark.parametrize("mode", ["embedded"])


def spec(*cases):
    check = {
        "name": "string_comparison",
        "parameters": [
            {"name": "operator", "value": "contains"},
            {"name": "actual", "value": "$.generatedData.outcome"},
            {"name": "expected", "value": "Acme"},
        ],
    }
    tests = [{**case, "customEvaluations": [check]} for case in cases]
    return {"name": "Letters", "subjectType": "PROMPT", "subjectName": "Letter", "testCases": tests}


def inputs(**values):
    return {"promptInputs": [{"name": name, "value": value} for name, value in values.items()]}


@embedded_only
async def test_a_definition_tests_a_prompt(api, model):
    await api.put("/v1/prompts/Letter", {"template": "Write to {{Account.Name}}"})
    await api.put("/v1/records/001", {"Account": {"Name": "Acme"}})
    cases = [inputs(recordId="001"), inputs(**{"Account.Name": "Birch"}) | {"utterance": "Briefly"}, inputs(Name="x")]

    results = await api.run(spec(*cases))

    assert [(case["verdict"], case["generatedData"]["outcome"]) for case in results["testCases"]] == [
        ("passed", "Re: Write to Acme"),
        ("failed", "Re: Write to Birch\n\nBriefly"),
        ("errored", None),
    ]
    assert "{{Account.Name}}" in results["testCases"][2]["errorMessage"]
    assert [len(body["messages"]) for body in model.bodies] == [1, 1]


async def test_a_prompts_own_model_gets_its_key_and_nobody_else_does(api, model):
    async with ModelServer(failure(400, "Bad key own-secret-key"), default="Dear Acme, own-secret-key") as own:
        connector = {"url": own.url, "model": "mine", "apiKey": "own-secret-key", "parameters": {"temperature": 0}}
        shown = await api.put("/v1/prompts/Letter", {"template": "To {{Name}}", "connector": connector})
        assert (shown["connector"]["apiKey"], shown["fields"]) == ("REDACTED", ["Name"])
        await api.put("/v1/prompts/Letter", {"template": "For {{Name}}", "connector": shown["connector"]})
        results = await api.run(spec(inputs(Name="A"), inputs(Name="B")), concurrency=1)

    assert [case["verdict"] for case in results["testCases"]] == ["errored", "passed"]
    assert own.bodies[1] == {"model": "mine", "temperature": 0, "messages": [{"role": "user", "content": "For B"}]}
    assert (own.headers[1]["Authorization"], model.bodies) == ("Bearer own-secret-key", [])
    unanswered = (await items(api, "/v1/audits?kind=prompt&position=0"))[0]
    assert unanswered["detail"]["transcript"]["exchanges"][0]["prompt"] == "For A"
    assert "own-secret-key" not in json.dumps([results, await items(api, "/v1/audits"), await api.get("/v1/prompts")])

    moved = {**shown["connector"], "url": model.url}
    assert (await api.call("PUT", "/v1/prompts/Letter", {"template": "x", "connector": moved})).status == 422


@embedded_only
async def test_a_prompt_with_a_url_is_the_admins(api, model):
    runner, own = await api.acting_as("runner"), {"template": "x", "connector": {"url": model.url, "model": "m"}}
    assert (await runner.call("PUT", "/v1/prompts/Plain", {"template": "x"})).status == 200
    assert (await runner.call("PUT", "/v1/prompts/Own", own)).status == 403
    await api.put("/v1/prompts/Own", own)
    assert (await runner.call("PUT", "/v1/prompts/Own", {"template": "y"})).status == 403
    assert (await runner.call("DELETE", "/v1/prompts/Own")).status == 403
    assert (await runner.call("DELETE", "/v1/prompts/Plain")).status == 204
    assert (await (await api.acting_as("admin", "elsewhere")).call("GET", "/v1/prompts/Own")).status == 404


@pytest.mark.parametrize("mode", ["service"])
async def test_the_outbound_policy_covers_a_prompts_url_and_not_the_judges(settings, model):
    async with proctor_in_process(settings.model_copy(update={"outbound_allow": ""})) as api:
        own = {"template": "x", "connector": {"url": model.url, "model": "m"}}
        await api.put("/v1/prompts/Own", own)
        await api.put("/v1/prompts/Plain", {"template": "x"})
        await api.put("/v1/records/1", {})
        await api.put("/v1/record-sources/Crm", {"url": model.url + "/{id}"})
        for record, prompts in [
            ("1", {"prompt": "Own"}),
            ("1", {"prompt": "Plain", "verificationPrompt": "Own"}),
            ("2", {"prompt": "Plain"}),
        ]:
            results = await run_cycle(api, await make_cycle(api, [{"externalId": 1, "input": record}], **prompts))
            assert "PROCTOR_OUTBOUND_ALLOW" in results["testCases"][0]["errorMessage"]
    assert [body["model"] for body in model.bodies] == ["house"]


@embedded_only
@pytest.mark.parametrize("overrides", [{}])
async def test_a_prompt_with_no_model_is_refused_before_it_runs(api):
    await api.put("/v1/prompts/Letter", {"template": "x"})
    answer = await api.call("POST", "/v1/runs", {"spec": spec(inputs(Name="A"))})
    assert (answer.status, "PROCTOR_JUDGE_URL" in answer.text) == (422, True)
