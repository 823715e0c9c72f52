import pytest

from tests.support.model_server import ModelServer
from tests.support.scripted_agent import suite

SPEC = suite(6, expectedOutcome="Repeats what was said")


@pytest.fixture
async def judge():
    async with ModelServer(default={"explanation": "It does", "score": 4}) as server:
        yield server


@pytest.fixture
def overrides(judge):
    return {"judge": "llm", "judge_url": judge.url, "judge_model": "scripted"}


async def test_a_run_counts_and_audits_its_judge_calls(api):
    results = await api.run(SPEC)
    assert results["judgeUse"] == {"calls": 6, "cachedCalls": 0, "promptTokens": 66, "completionTokens": 42}
    (check,) = results["testCases"][0]["testResults"]
    assert (check["verdict"], check["score"], check["threshold"]) == ("passed", 4, 3)
    assert (check["metricExplainability"], check["judge"]["model"]) == ("It does", "scripted")
    kinds = [audit["kind"] for audit in (await api.get(f"/v1/audits?runId={results['runId']}"))["items"]]
    assert sorted(kinds) == ["agent"] * 6 + ["judge"] * 6


async def test_the_cache_serves_one_workspace_and_can_be_turned_off(api, agent, judge):
    await api.run(SPEC)
    again = await api.run(SPEC)
    assert (again["verdict"], again["judgeUse"]["cachedCalls"], len(judge.bodies)) == ("passed", 6, 6)
    await api.run(SPEC, judgeCache=False)
    assert len(judge.bodies) == 12
    await (await api.acting_as("admin", "other")).run(SPEC, agent=agent.config())
    assert len(judge.bodies) == 18


async def test_an_unreadable_judge_reply_errors_the_run(api, judge):
    judge.default = "I would rather not say"
    results = await api.run(suite(1, expectedTopic="Echo", expectedOutcome="Repeats"))
    topic, outcome = results["testCases"][0]["testResults"]
    assert (results["verdict"], topic["verdict"], outcome["verdict"]) == ("errored", "passed", "errored")
    assert outcome["rawJudgeReply"] == "I would rather not say"
