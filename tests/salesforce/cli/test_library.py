"""The @salesforce/agents library, for what no command can be pointed at Proctor to do."""

import json

import pytest
import yaml

from tests.salesforce.files import AWKWARD
from tests.support.scripted_agent import suite

pytestmark = pytest.mark.sf


def test_the_evaluation_api_and_the_agent_queries(sf, proctor):
    (sf.project / "eval.yaml").write_text(yaml.safe_dump(suite([AWKWARD, "wrong way", "500 please"])))
    answer = sf.library("evaluate", "eval.yaml")
    assert answer["agentId"] == json.loads(proctor.call("GET", "/v1/agents/Desk"))["id"]
    assert [test["status"] for test in answer["testSummaries"]] == ["passed", "failed", "failed"]
    assert answer["summary"] == {"passed": 3, "failed": 1, "scored": 0, "errors": 1}
    assert answer["results"][0]["outputs"][1]["response"] == f"You said: {AWKWARD}"


def test_a_stored_definition_reads_back_as_a_spec(sf, proctor):
    proctor.call("PUT", "/v1/definitions/Read", suite([AWKWARD]))
    spec = sf.library("spec", "Read")
    (case,) = spec["testCases"]
    assert spec["subjectName"] == "Desk"
    assert (case["utterance"], case["expectedTopic"], case["expectedActions"]) == (AWKWARD, "Echo", ["Repeat"])
