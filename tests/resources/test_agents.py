from tests.support.scripted_agent import suite


async def test_an_agent_is_shown_without_its_credentials_and_can_be_sent_back(api, agent):
    file = f"connector:\n  kind: http\n  url: {agent.url}\n  headers: {{Authorization: Bearer s3cret-token}}\n"
    await api.put("/v1/agents/Desk", file, headers={"Content-Type": "application/yaml"})
    shown = await api.get("/v1/agents/Desk")
    assert shown["connector"]["headers"] == {"Authorization": "REDACTED"}

    await api.put("/v1/agents/Desk", {**shown, "maxConcurrency": 3})
    await api.run(suite(1))
    assert agent.headers[0]["Authorization"] == "Bearer s3cret-token"

    shown["connector"]["url"] = "http://127.0.0.1:9/elsewhere"
    assert (await api.call("PUT", "/v1/agents/Desk", shown)).status == 422


async def test_the_server_never_expands_the_environment(api, agent, monkeypatch):
    monkeypatch.setenv("SERVER_SECRET", "the server's own")
    await api.put(
        "/v1/agents/Desk", {"connector": {"kind": "http", "url": agent.url, "headers": {"X": "${SERVER_SECRET}"}}}
    )
    await api.run(suite(1))
    assert agent.headers[0]["X"] == "${SERVER_SECRET}"


async def test_check_shows_what_was_read(api):
    outcome = await api.post("/v1/agents/Desk/check", {"utterance": "Hi"})
    assert (outcome["reply"]["response"], outcome["reply"]["topic"], outcome["error"]) == ("You said: Hi", "Echo", None)


async def test_only_an_admin_may_give_an_agent_in_full(api, agent):
    runner = await api.acting_as("runner")
    assert (await runner.call("POST", "/v1/runs", {"spec": suite(1), "agent": agent.config()})).status == 403
    assert (await runner.run(suite(1)))["verdict"] == "passed"


async def test_a_key_works_until_it_is_revoked(api):
    made = await api.post("/v1/keys", {"role": "viewer", "name": "dashboard"})
    workspace, secret = made["key"].split("!")
    assert (workspace[:3], len(workspace), secret.isalnum()) == ("00D", 18, True)
    assert secret not in (await api.call("GET", "/v1/keys")).text
    assert (await api.with_key(made["key"]).call("GET", "/v1/agents")).status == 200
    await api.call("DELETE", f"/v1/keys/{made['id']}")
    assert (await api.with_key(made["key"]).call("GET", "/v1/agents")).status == 401
