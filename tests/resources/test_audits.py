import json

from tests.support import cycles
from tests.support.cycles import items
from tests.support.scripted_agent import suite

model, overrides = cycles.model, cycles.overrides


async def key_id(api, role):
    key = await api.post("/v1/keys", {"role": role})
    return api.with_key(key["key"]), key["id"]


async def test_a_runs_cases_and_judge_calls_are_audited_filtered_and_exported(api, agent, model):
    model.default = {"explanation": "Fine", "score": 5}
    await api.put("/v1/agents/Desk", {"connector": {"url": agent.url, "headers": {"X-Key": "desk-secret-key"}}})
    runner, actor = await key_id(api, "runner")
    run_id = (await runner.run(suite(["one", "two"], expectedOutcome="Repeats it")))["runId"]
    await api.run(suite(210))

    found = await items(api, f"/v1/audits?runId={run_id}")
    assert sorted((each["kind"], each["position"], each["actor"], each["model"]) for each in found) == [
        ("agent", 0, actor, None),
        ("agent", 1, actor, None),
        ("judge", 0, actor, "house"),
        ("judge", 1, actor, "house"),
    ]
    (exchange,) = await items(api, f"/v1/audits?actor={actor}&kind=agent&subject=Desk&position=1")
    assert exchange["detail"]["transcript"]["exchanges"][0]["reply"]["response"] == "You said: two"
    (call,) = await items(api, f"/v1/audits?runId={run_id}&kind=judge&position=1")
    assert "You said: two" in json.dumps(call["detail"]["request"])
    assert json.loads(call["detail"]["reply"])["score"] == 5
    assert call in await items(api, f"/v1/audits?since={call['startTime']}")
    assert call not in await items(api, f"/v1/audits?until={call['startTime']}")

    export = await api.call("GET", "/v1/audits?format=jsonl")
    assert export.headers["Content-Type"] == "application/x-ndjson"
    assert [json.loads(line) for line in export.text.splitlines()] == (await items(api, "/v1/audits"))[::-1]
    assert "desk-secret-key" not in export.text and "the-judges-key" not in export.text

    for method in ("PUT", "PATCH", "DELETE", "POST"):
        for path in ("/v1/audits", f"/v1/audits/{call['id']}"):
            assert (await api.call(method, path, {})).status == 405
    stranger = await api.acting_as("admin", "elsewhere")
    assert (await stranger.call("GET", f"/v1/audits/{call['id']}")).status == 404
    assert await items(stranger, f"/v1/audits?runId={run_id}") == []


async def test_changes_are_recorded_with_their_key(api, agent):
    admin, actor = await key_id(api, "admin")
    bodies = {"agent": agent.config(), "definition": suite(1), "prompt": {"template": "x"}}
    for noun, body in bodies.items():
        await admin.put(f"/v1/{noun}s/New", body)
        await admin.put(f"/v1/{noun}s/New", {**body, "description": "Edited"})
        await admin.call("DELETE", f"/v1/{noun}s/New")
    _, made = await key_id(admin, "viewer")
    await admin.call("DELETE", f"/v1/keys/{made}")

    changes = (await items(api, f"/v1/audits?kind=change&actor={actor}"))[::-1]

    assert [(each["subject"], each["detail"]["change"]) for each in changes] == [
        *((f"{noun}/New", change) for noun in bodies for change in ("created", "updated", "deleted")),
        (f"key/{made}", "created"),
        (f"key/{made}", "revoked"),
    ]


async def test_odd_dates_are_understood_or_refused(api):
    everything = await items(api, "/v1/audits")
    for early in ("0001-01-01T00:00:00%2B23:59", "0001-01-01", "1969-12-31T23:59:59", "0", "-10000000000"):
        assert await items(api, f"/v1/audits?since={early}") == everything
        assert await items(api, f"/v1/audits?until={early}") == []
    assert await items(api, "/v1/audits?until=9999-12-31T23:59:59-23:59") == everything
    for nonsense in ("0000-01-01", "2026-02-30", "1e400", "nan", "9" * 30, "yesterday", "2026-01-01T00:00:00%2B99:00"):
        assert (await api.call("GET", f"/v1/audits?format=jsonl&since={nonsense}")).status == 422
