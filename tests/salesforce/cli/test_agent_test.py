"""`sf agent test`, unmodified."""

import json
import re
from xml.etree import ElementTree

import pytest
import yaml

from tests.salesforce.files import AWKWARD
from tests.support.scripted_agent import suite
from tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.sf

SAID = f"You said: {AWKWARD}"
WRONG_TOPIC = re.compile("Echo.*Other|Other.*Echo")


def create(sf, name, spec, flags="", code=0):
    (sf.project / f"{name}.yaml").write_text(yaml.safe_dump(spec))
    return sf(f"agent test create --spec {name}.yaml --api-name {name} {flags}", code)


def results_of(case):
    return {check["name"]: check["result"] for check in case["testResults"]}


@pytest.fixture(scope="module")
def mixed(sf):
    """The first case passes, and the second has the wrong topic."""
    spec = suite([AWKWARD, "wrong way"])
    parameters = [
        {"name": "operator", "value": "equals", "isReference": False},
        {"name": "actual", "value": "$.generatedData.outcome", "isReference": True},
        {"name": "expected", "value": SAID, "isReference": False},
    ]
    spec["testCases"][0] |= {
        "metrics": ["output_latency_milliseconds"],
        "contextVariables": [{"name": "Card", "value": "C-7"}],
        "customEvaluations": [{"label": "echoes", "name": "string_comparison", "parameters": parameters}],
    }
    create(sf, "Mixed", spec)
    return "Mixed"


def test_login_names_the_workspace_as_the_org(sf, proctor):
    assert sf.login["orgId"] == proctor.key.partition("!")[0]
    assert not sf.login.get("isDevHub")
    assert sf.json("org display")["connectedStatus"] == "Connected"


def test_login_refuses_an_unknown_key(sf, proctor):
    login = f"org login access-token --instance-url {proctor.url} --no-prompt"
    assert "unknown or revoked" in sf(login, 1, SF_ACCESS_TOKEN=proctor.key + "x")


def test_a_key_can_stand_in_for_a_login(sf, proctor, mixed):
    assert mixed in sf(f"agent test list --target-org {proctor.key}", SF_ORG_INSTANCE_URL=proctor.url)


def test_list_shows_what_was_created(sf, mixed):
    listed = {each["fullName"]: each["type"] for each in sf.json("agent test list")}
    assert listed[mixed] == "AiEvaluationDefinition"


def test_create_tells_what_is_wrong_and_where(sf):
    output = create(sf, "Misspelt", suite(1, metrics=["coherance"]), code=1)
    (sf.sources / "aiEvaluationDefinitions/Misspelt.aiEvaluationDefinition-meta.xml").unlink()
    assert re.search(r"line \d+: .*coherance.*coherence", output)


def test_awkward_text_arrives_intact_both_ways(sf, desk, mixed):
    first, second = sf.json(f"agent test run --api-name {mixed} --wait 2")["testCases"]
    (sent, *_) = (request for request in desk.requests if request["utterance"] == AWKWARD)
    assert sent["contextVariables"] == {"Card": "C-7"}
    assert first["inputs"]["utterance"] == AWKWARD
    assert first["generatedData"]["outcome"] == first["testResults"][0]["actualValue"] == SAID
    assert first["testResults"][0]["expectedValue"] == SAID
    assert json.loads(first["generatedData"]["invokedActions"])[0][0]["function"]["input"] == {"text": AWKWARD}
    passing = ["string_comparison", "topic_assertion", "actions_assertion", "output_latency_milliseconds"]
    assert results_of(first) == dict.fromkeys(passing, "PASS")
    assert results_of(second) == {"topic_assertion": "FAILURE", "actions_assertion": "PASS"}


def test_run_prints_the_human_report_with_generated_data(sf, mixed):
    output = sf(f"agent test run --api-name {mixed} --wait 2 --verbose")
    assert f"Utterance: {AWKWARD}" in output
    assert re.search(r"Topic\W+Fail\W+Echo\W+Other", output)
    assert re.search(r"Topic Pass %\s+50.00%", output)
    assert "Generated Data" in output and '"name": "Repeat"' in output


def test_run_writes_junit(sf, mixed):
    sf(f"agent test run --api-name {mixed} --wait 2 --result-format junit --output-dir junit")
    (file,) = (sf.project / "junit").glob("test-result-4KB*.xml")
    report = ElementTree.parse(file).getroot()
    assert (report.get("name"), report.get("tests"), report.get("failures")) == ("Desk", "2", "1")
    (failure,) = report.iter("failure")
    assert WRONG_TOPIC.search(failure.get("message"))


def test_run_prints_tap(sf, mixed):
    output = sf(f"agent test run --api-name {mixed} --wait 2 --result-format tap")
    assert "\n1..6\n" in output
    assert re.findall(r"^not ok .*", output, re.MULTILINE) == ["not ok 5 2.topic_assertion"]


def test_run_without_waiting_then_resume_results_and_the_gate(sf, proctor, mixed):
    started = sf(f"agent test run --api-name {mixed} --result-format json --output-dir resumed")
    (run_id,) = set(re.findall(r"4KB\w{15}", started))
    sf(f"agent test resume --job-id {run_id}")
    resumed = json.loads((sf.project / f"resumed/test-result-{run_id}.json").read_text())
    assert (resumed["status"], resumed["verdict"]) == ("COMPLETED", "failed")
    assert sf.json(f"agent test results --job-id {run_id}")["testCases"] == resumed["testCases"]
    # sf exited 0 three times.
    proctor.run("results", "--job-id", run_id, code=1)


def test_a_cancelled_run_ends_the_wait_and_fails(sf, desk, proctor):
    proctor.call("PUT", "/v1/definitions/Hanging", suite(["hang until cancelled"]))
    run_id = sf.json("agent test run --api-name Hanging")["runId"]
    wait_until(lambda: desk.heard["hang until cancelled"], "the agent")
    assert "not ok 1 1.test_case" in sf(f"agent test results --job-id {run_id} --result-format tap")
    assert sf.library("cancel", run_id) == {"success": True}
    (case,) = sf.json("agent test resume --use-most-recent --wait 2", code=1)["testCases"]
    assert results_of(case) == {"topic_assertion": "FAILURE", "actions_assertion": "FAILURE"}
    assert "cancelled" in case["testResults"][0]["errorMessage"]


def test_an_agent_that_is_down_fails_with_the_reason(sf, proctor):
    proctor.call("PUT", "/v1/agents/Down", {"connector": {"kind": "http", "url": f"http://127.0.0.1:{free_port()}"}})
    spec = suite(1, "Down", expectedTopic="Echo", metrics=["output_latency_milliseconds"])
    proctor.call("PUT", "/v1/definitions/Down", spec)
    output = sf("agent test run --api-name Down --wait 2 --verbose", code=1)
    assert re.search(r"Topic\W+Error\W+Echo\W+.*127\.0\.0\.1", output)
    assert re.search(r"Test Case #1\s+Topic, Output_latency", output)
    assert not re.search(r"│ Pass\b", output)


def test_a_run_that_verified_nothing_fails(sf):
    create(sf, "Empty", suite(1, metrics=["output_latency_milliseconds"]))
    assert "nothing was verified" in sf("agent test run --api-name Empty --wait 2 --result-format tap", code=1)


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        (
            suite(1, expectedOutcome="A greeting"),
            "A judge is needed.*PROCTOR_JUDGE_URL.*local judge.*PROCTOR_JUDGE=none",
        ),
        (suite(1, "Desc"), "Agent 'Desc' is not registered in Proctor. Did you mean 'Desk'"),
    ],
    ids=["no judge", "no agent"],
)
def test_a_refused_run_says_why(sf, proctor, spec, told):
    proctor.call("PUT", "/v1/definitions/Refused", spec)
    assert re.search(told, sf("agent test run --api-name Refused --wait 2", code=4))


def test_an_unknown_test_or_job_exits_2(sf, mixed):
    sf("agent test run --api-name Absent --test-runner testing-center", code=2)
    sf("agent test results --job-id 4KB000000000001AAA", code=2)


def test_a_studio_suite(sf):
    scorers = [
        {"name": "topic_sequence_match", "expected": "Echo"},
        {"name": "action_sequence_match", "expected": "Repeat"},
    ]
    cases = [{"inputs": [{"utterance": AWKWARD}, {"utterance": "wrong way"}], "scorers": scorers}]
    create(sf, "Studio", {**suite(0), "testCases": cases}, "--test-runner agentforce-studio")
    output = sf("agent test run --api-name Studio --wait 2")
    assert f"User Input: {AWKWARD}" in output
    assert re.search(
        r"Status\s+SUCCESS\s+Total Test Cases\s+2\s+Passing Test Cases\s+1\s+Failing Test Cases\s+1", output
    )
    (run_id,) = set(re.findall(r"3A2\w{15}", output))
    report = sf(f"agent test results --job-id {run_id} --result-format junit")
    (failure,) = ElementTree.fromstring(report[report.index("<testsuites") : report.rindex(">") + 1]).iter("failure")
    assert failure.get("name") == "topic_sequence_match" and WRONG_TOPIC.search(failure.get("message"))
