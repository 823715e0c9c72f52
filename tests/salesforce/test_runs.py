"""The two runners and the Evaluation API. Nothing that was not verified may look like a pass."""

import html
import json

import pytest

from tests.salesforce.calling import CENTER_RUNS, EVALUATION, STUDIO_RUNS, run, start
from tests.salesforce.files import AWKWARD, STUDIO, definition_xml
from tests.support.api import eventually
from tests.support.scripted_agent import suite


def shown(results):
    """Each case's status, with its checks' results by name."""
    return [
        (case["status"], {check["name"]: check["result"] for check in case["testResults"]})
        for case in results["testCases"]
    ]


def scored(results):
    return [
        [json.loads(html.unescape(scorer["scorerResponse"]))["status"] for scorer in case["testScorerResults"]]
        for case in results["testCases"]
    ]


def evaluation(utterance, *checks):
    steps = [
        {"type": "agent.create_session", "id": "cs", "agent_id": "Desk"},
        {"type": "agent.send_message", "id": "sm", "session_id": "$.outputs[0].session_id", "utterance": utterance},
    ]
    return {"id": utterance, "steps": [*steps, *({"actual": "$.outputs[1].response", **check} for check in checks)]}


SAID = {"type": "evaluator.string_assertion", "id": "said", "operator": "contains", "expected": "said: Hi"}
JUDGED = {"type": "evaluator.bot_response_rating", "id": "judged", "utterance": "Hi", "expected": "A greeting"}


async def test_passes_failures_and_errors(api):
    spec = suite([AWKWARD, "wrong", "500"], expectedTopic="Echo", metrics=["output_latency_milliseconds"])
    results = await run(api, spec)
    assert (results["status"], results["verdict"], results["subjectName"]) == ("COMPLETED", "failed", "Desk")
    assert shown(results) == [
        ("COMPLETED", {"topic_assertion": "PASS", "output_latency_milliseconds": "PASS"}),
        ("COMPLETED", {"topic_assertion": "FAILURE", "output_latency_milliseconds": "PASS"}),
        ("ERROR", {"topic_assertion": "FAILURE", "output_latency": "FAILURE"}),
    ]
    first, *_ = results["testCases"]
    assert html.unescape(first["inputs"]["utterance"]) == AWKWARD
    assert first["generatedData"]["actionsSequence"] == "['Repeat']"
    assert json.loads(html.unescape(first["generatedData"]["invokedActions"]))[0][0]["function"]["name"] == "Repeat"
    for check in (check for case in results["testCases"] for check in case["testResults"]):
        assert all(isinstance(check[key], str) for key in ("actualValue", "expectedValue", "metricExplainability"))
        assert bool(check["errorMessage"]) == (check["result"] == "FAILURE")


async def test_excused_and_unspecified_checks_are_left_out(api):
    results = await run(api, suite(1, expectedTopic="Echo", expectedActions=[], expectedOutcome="A greeting"))
    assert shown(results) == [("COMPLETED", {"topic_assertion": "PASS"})]


async def test_an_unsupported_check_is_a_failure(api, agent):
    await api.put("/v1/agents/Desk", {"connector": {**agent.config()["connector"], "reports": ["topic"]}})
    results = await run(api, suite(1))
    assert shown(results) == [("ERROR", {"topic_assertion": "PASS", "actions_assertion": "FAILURE"})]
    assert "actions" in results["testCases"][0]["testResults"][1]["errorMessage"]
    studio = await api.get(f"{STUDIO_RUNS}/{results['runId']}/results")
    assert (studio["status"], scored(studio)) == ("FAILED", [["PASS", "ERROR"]])


@pytest.mark.parametrize(("utterance", "reason"), [("Hi", "nothing was verified"), ("500", "500")])
async def test_a_case_with_no_check_to_fail_gets_one(api, utterance, reason):
    results = await run(api, suite([utterance], expectedOutcome="A greeting", expectedActions=[]))
    ((status, checks),) = shown(results)
    assert (status, set(checks.values())) == ("ERROR", {"FAILURE"})
    assert reason in results["testCases"][0]["testResults"][0]["errorMessage"]
    assert scored(await api.get(f"{STUDIO_RUNS}/{results['runId']}/results")) == [["ERROR"]]


async def test_an_unfinished_run_is_not_green_and_a_cancelled_one_ends(api, agent):
    run_id = await start(api, suite(["hang"], expectedTopic="Echo"))
    await eventually(lambda: agent.requests)
    going = await api.get(f"{CENTER_RUNS}/{run_id}/results")
    assert going["status"] in ("NEW", "IN_PROGRESS") and shown(going) == [("NEW", {"test_case": "FAILURE"})]

    assert await api.post(f"{CENTER_RUNS}/{run_id}/cancel", {}) == {"success": True}
    status, results = await api.get(f"{CENTER_RUNS}/{run_id}"), await api.get(f"{CENTER_RUNS}/{run_id}/results")
    assert status["status"] == results["status"] == "COMPLETED" and "cancelled" in status["errorMessage"]
    assert shown(results) == [("ERROR", {"topic_assertion": "FAILURE"})]
    assert (await api.get(f"{STUDIO_RUNS}/{run_id}"))["status"] == "TERMINATED"


async def test_the_studio_runner(api):
    results = await run(api, definition_xml(AWKWARD, STUDIO), STUDIO_RUNS)
    assert results["runId"].startswith("3A2") and "subjectName" not in results
    assert (results["status"], scored(results)) == ("SUCCESS", [["PASS"]])
    assert json.loads(html.unescape(results["testCases"][0]["subjectResponse"]))["userInput"] == AWKWARD
    assert scored(await run(api, definition_xml("wrong", STUDIO), STUDIO_RUNS)) == [["FAIL"]]


async def test_a_start_takes_one_name_or_id(api):
    stored = await api.put("/v1/definitions/Checks", suite(1))
    by_id = {"aiEvaluationDefinitionId": stored["id"]}
    first, again = [await api.post(CENTER_RUNS, by_id, headers={"Idempotency-Key": "once"}) for _ in range(2)]
    assert first["runId"] == again["runId"] and (await api.finish(first["runId"]))["definition"] == "Checks"
    for body in ({}, {**by_id, "aiEvaluationDefinitionName": "Checks"}, [], "{", ""):
        answer = await api.call("POST", CENTER_RUNS, body)
        assert (answer.status, answer.json[0]["errorCode"]) == (400, "INVALID_INPUT")
    unknown = await api.call("POST", CENTER_RUNS, {"aiEvaluationDefinitionName": "Check\0"})
    assert unknown.status == 404 and "not found. Did you mean 'Checks'?" in unknown.json[0]["message"]


@pytest.mark.parametrize("overrides", [{"judge": "llm"}])
async def test_refusals_avoid_the_words_that_the_cli_takes_for_a_missing_definition(api):
    for spec, cause in ((suite(1, expectedOutcome="Hi"), "PROCTOR_JUDGE_URL"), (suite(1, "Gone"), "not registered")):
        await api.put("/v1/definitions/Checks", spec)
        (error,) = (await api.call("POST", CENTER_RUNS, {"aiEvaluationDefinitionName": "Checks"})).json
        assert cause in error["message"] and "not found" not in error["message"].lower()


async def test_the_evaluation_api(api):
    tests = [evaluation("Hi", SAID, JUDGED), evaluation("Bye", SAID), evaluation("500", SAID)]
    passed, failed, errored = (await api.post(EVALUATION, {"tests": tests}))["results"]
    assert [(each["id"], each["is_pass"]) for each in passed["evaluation_results"]] == [("said", True)]
    assert (passed["outputs"][1]["response"], passed["errors"]) == ("You said: Hi", [])
    assert (failed["evaluation_results"][0]["is_pass"], failed["errors"]) == (False, [])
    assert [error["id"] for error in errored["errors"]] == ["sm"]

    (unverified,) = (await api.post(EVALUATION, {"tests": [evaluation("Hi", JUDGED)]}))["results"]
    assert "nothing was verified" in unverified["errors"][0]["error_message"]

    malformed = await api.call("POST", EVALUATION, {"tests": [{"steps": [{"type": "agent.dance"}]}]})
    assert malformed.status == 400 and "agent.dance" in malformed.json[0]["message"]
