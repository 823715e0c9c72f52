import asyncio

import yaml

from tests.support.scripted_agent import suite

SPEC = """\
# Kept as it was typed.
name: Desk checks
subjectType: AGENT
subjectName: Desk
testCases:
  - utterance: Hello
    expectedTopic: Ecko
    metrics: [coherence]
"""
YAML = {"Content-Type": "application/yaml"}


async def test_each_change_makes_a_revision_that_keeps_its_bytes(api):
    changed = SPEC.replace("Hello", "Goodbye")
    saved = [await api.put("/v1/definitions/Checks", text, headers=YAML) for text in (SPEC, SPEC, changed)]

    assert [(each["revision"], each["changed"]) for each in saved] == [(1, True), (1, False), (2, True)]
    assert (await api.call("GET", "/v1/definitions/Checks")).text == changed
    first = await api.call("GET", "/v1/definitions/Checks?revision=1")
    assert (first.text, first.headers["Content-Type"]) == (SPEC, "application/yaml")
    assert [each["revision"] for each in (await api.get("/v1/definitions/Checks/revisions"))["items"]] == [2, 1]
    assert (await api.run(definition="Checks", revision=1))["testCases"][0]["inputs"]["utterance"] == "Hello"
    assert "the latest is 2" in (await api.call("GET", "/v1/definitions/Checks?revision=3")).json["detail"]

    assert (await api.call("DELETE", "/v1/definitions/Checks")).status == 204
    assert (await api.get("/v1/definitions"))["items"] == []
    assert len((await api.get("/v1/runs"))["items"]) == 1


async def test_simultaneous_uploads_each_get_a_revision(api):
    saved = await asyncio.gather(*(api.put("/v1/definitions/Checks", suite(count)) for count in range(1, 6)))
    assert sorted(each["revision"] for each in saved) == [1, 2, 3, 4, 5]


async def test_a_bad_file_is_refused_with_its_lines_and_not_stored(api):
    answer = await api.call("PUT", "/v1/definitions/Checks", SPEC + "    expectedMood: calm\n  - tags: [a]\n")
    assert (answer.status, [problem["line"] for problem in answer.json["errors"]]) == (422, [9, 10])
    assert (await api.call("PUT", "/v1/definitions/Checks", suite(1_001))).status == 422
    assert (await api.get("/v1/definitions"))["items"] == []


async def test_a_name_that_the_agent_does_not_list_gets_the_nearest(api, agent):
    await api.put("/v1/agents/Desk", agent.config(topics=[{"name": "Echo"}]))
    (warning,) = (await api.put("/v1/definitions/Checks", SPEC))["warnings"]
    assert "Ecko" in warning and "Echo" in warning


async def test_a_spreadsheet_needs_its_agent_and_conversion_names_what_is_lost(api):
    table = "Utterance;Expected Topic\r\nHello;Echo\r\n"
    assert "?agent=" in (await api.call("PUT", "/v1/definitions/Sheet", table)).json["detail"]
    await api.put("/v1/definitions/Sheet?agent=Desk", table, headers={"Content-Type": "text/csv"})
    converted = yaml.safe_load((await api.call("GET", "/v1/definitions/Sheet?format=yaml")).text)
    assert (converted["subjectName"], converted["testCases"][0]["expectedTopic"]) == ("Desk", "Echo")

    await api.put("/v1/definitions/Checks", SPEC)
    assert "coherence" in " ".join(
        (await api.call("GET", "/v1/definitions/Checks?format=csv")).headers.getall("Warning")
    )


async def test_one_case_gets_the_same_verdicts_in_every_format(api):
    checks = {"expectedTopic": "Echo", "expectedActions": ["Missing"]}
    await api.put("/v1/definitions/Source", yaml.safe_dump(suite(["Hello"], **checks)))
    runs = []
    for format in ("yaml", "xml", "csv", "json"):
        file = await api.call("GET", f"/v1/definitions/Source?format={format}")
        await api.put(
            f"/v1/definitions/{format}?agent=Desk", file.body, headers={"Content-Type": file.headers["Content-Type"]}
        )
        runs.append(await api.start(definition=format))
    state = "gs.response.planner_response.lastExecution"
    steps = [
        {"type": "agent.create_session", "id": "cs"},
        {"type": "agent.send_message", "id": "sm", "session_id": "{cs.session_id}", "utterance": "Hello"},
        {"type": "agent.get_state", "id": "gs", "session_id": "{cs.session_id}"},
        {"type": "evaluator.planner_topic_assertion", "id": "t", "actual": f"{{{state}.topic}}", "expected": "Echo"},
        {
            "type": "evaluator.planner_actions_assertion",
            "id": "a",
            "actual": f"{{{state}.invokedActions}}",
            "expected": ["Missing"],
        },
    ]
    runs.append((await api.post("/v1/evals?agent=Desk", {"tests": [{"id": "one", "steps": steps}]}))["runId"])

    for run_id in runs:
        (case,) = (await api.finish(run_id))["testCases"]
        assert [check["verdict"] for check in case["testResults"]] == ["passed", "failed"]
