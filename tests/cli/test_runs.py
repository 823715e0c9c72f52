import json
import re
import signal
import subprocess
import sys

import pytest
import yaml

from tests.support.scripted_agent import suite
from tests.support.servers import free_port, wait_until


def write(shell, utterances, name="spec.yaml"):
    (shell.folder / name).write_text(yaml.safe_dump(suite(utterances)))
    return name


def run_id_in(text):
    return re.search(r"4KB\w{15}", text)[0]


@pytest.mark.parametrize(
    ("utterance", "code", "verdict"), [("fine", 0, "passed"), ("wrong", 1, "failed"), ("500", 3, "errored")]
)
def test_the_exit_code_follows_the_verdict(shell, agent, utterance, code, verdict):
    spec = yaml.safe_dump(suite([utterance]))
    done = shell.run("run", "--agent-url", agent.url, "--result-format", "JSON", input=spec, code=code)
    assert json.loads(done.stdout)["verdict"] == verdict


@pytest.mark.e2e
def test_bad_usage_and_bad_files_exit_2_with_the_cause(shell, agent):
    (shell.folder / "bad.yaml").write_text(
        "name: x\nsubjectName: Desk\ntestCases:\n  - utterance: hi\n    mood: calm\n"
    )
    assert "bad.yaml, line 5" in shell.run("run", "--spec", "bad.yaml", "--agent-url", agent.url, code=2).stderr
    assert "Agent 'Desk' not found" in shell.run("run", "--spec", write(shell, 1), code=2).stderr
    assert "not found" in shell.run("results", "--job-id", "4KB000000000000000", code=2).stderr
    shell.run("run", "--batch-size", 6, code=2)
    shell.set(database_url="postgresql://127.0.0.1:1/none")
    assert "PROCTOR_REDIS_URL" in shell.run("list", code=2).stderr
    assert agent.requests == []


@pytest.mark.e2e
def test_a_project_with_its_own_app_package_does_not_get_in_the_way(shell):
    (shell.folder / "app").mkdir()
    (shell.folder / "app/__init__.py").write_text("raise SystemExit(9)")
    shell.environment["PYTHONPATH"] = str(shell.folder)
    assert shell.run("list", "--json").stdout == "[]\n"


@pytest.mark.e2e
def test_a_server_out_of_reach_exits_3(shell):
    shell.set(api_key="any")
    assert "Cannot reach" in shell.run("list", "--server", f"http://127.0.0.1:{free_port()}", code=3).stderr


@pytest.mark.e2e
def test_running_a_file_imports_no_web_framework_and_stores_only_the_run(shell, agent):
    shell.run("migrate")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "agent_proctor",
        "run",
        "--spec",
        write(shell, 1),
        "--agent-url",
        agent.url,
    ]
    done = subprocess.run(command, cwd=shell.folder, env=shell.environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "aiohttp" in imported
    assert not imported & {"fastapi", "alembic", "jinja2", "arq", "torch"}
    assert (
        json.loads(shell.run("list", "--json").stdout) == json.loads(shell.run("agents", "list", "--json").stdout) == []
    )


@pytest.mark.e2e
def test_a_stopped_run_goes_on_only_when_resumed(shell, agent):
    agent.delay = 0.1
    process = shell.spawn("run", "--spec", write(shell, 30), "--agent-url", agent.url, "--concurrency", 2)
    wait_until(lambda: len(agent.requests) > 2, "the run")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 4
    run_id, heard = run_id_in(process.log.read_text()), len(agent.requests)
    assert f"proctor resume --job-id {run_id}" in process.log.read_text()

    agent.delay = 0
    shell.run("run", "--spec", write(shell, ["another"], "other.yaml"), "--agent-url", agent.url)
    assert len(agent.requests) == heard + 1
    shell.run("results", "--job-id", run_id, "--wait", 0.01, code=4)
    assert len(agent.requests) == heard + 1
    shell.run("resume", "--job-id", run_id)
    assert (len(agent.heard), set(agent.heard.values())) == (31, {1})


@pytest.mark.e2e
def test_commands_that_start_together_share_a_new_data_folder(shell, agent):
    processes = [
        shell.spawn("run", "--spec", write(shell, 40, f"{n}.yaml"), "--agent-url", agent.url) for n in range(3)
    ]
    assert [process.wait() for process in processes] == [0] * 3, [process.log.read_text() for process in processes]
    assert set(agent.heard.values()) == {3}
    assert agent.most_active <= 10


@pytest.mark.e2e
def test_a_baseline_gates_on_regression_only(shell, agent):
    run = ["run", "--spec", write(shell, [*(f"case {n}" for n in range(11)), "wrong always"]), "--agent-url", agent.url]
    shell.run(*run, "--baseline", "last", code=2)
    assert agent.requests == []
    shell.run(*run, "--result-format", "json", "--output-dir", "out", code=1)
    (saved,) = (shell.folder / "out").glob("test-result-4KB*.json")
    shell.run(*run, "--baseline", "last")
    page = json.loads(saved.read_text())
    (shell.folder / "page.json").write_text(json.dumps(page | {"testCases": page["testCases"][:3]}))
    assert "only a part" in shell.run("compare", "page.json", "--baseline", saved, code=2).stderr

    agent.on_message = lambda body: {"response": "?", "topic": "Other"}
    worse = json.loads(shell.run(*run, "--baseline", saved, "--json", code=1).stdout)
    # The case that always failed on its topic has now lost its action too.
    assert len(worse["comparison"]["newlyFailing"]) == 12
    assert (
        "|" in shell.run("compare", worse["runId"], "--baseline", "last", "--result-format", "markdown", code=1).stdout
    )


@pytest.mark.e2e
def test_failures_that_errored_in_the_baseline_are_not_green(shell, agent):
    run = ["run", "--spec", write(shell, 12), "--agent-url", agent.url]
    agent.on_message = lambda body: None if body["utterance"] == "case 0" else {}
    shell.run(*run, code=3)
    agent.on_message = lambda body: None if body["utterance"] == "case 0" else {"response": "?", "topic": "Other"}
    assert "11 cases failed that had errored" in shell.run(*run, "--baseline", "last", code=3).stderr


@pytest.mark.e2e
def test_a_payload_runs_from_standard_input(shell, agent):
    steps = [
        {"type": "agent.create_session", "id": "s"},
        {"type": "agent.send_message", "id": "m", "session_id": "{s.session_id}", "utterance": "hello"},
        {
            "type": "evaluator.string_assertion",
            "id": "c",
            "actual": "{m.response}",
            "operator": "equals",
            "expected": "no",
        },
    ]
    payload = json.dumps({"tests": [{"id": "greeting", "steps": steps}]})
    done = shell.run("run-eval", "--agent-url", agent.url, "--json", input=payload, code=1)
    assert json.loads(done.stdout)["summary"] == {"passed": 0, "failed": 1, "scored": 0, "errors": 0}


@pytest.mark.e2e
def test_the_commands_work_against_a_server(shell, agent):
    server = shell.serve()
    shell.run("login", "--server", server.url, "--alias", "team", input=shell.key())
    flags = shell.folder / "flags"
    flags.mkdir()
    (flags / "target-org").write_text("team\n")
    there = ["--flags-dir", flags, "--api-version", "66.0"]

    shell.run("agents", "put", "Desk", "--agent-url", agent.url, *there)
    assert "You said: Hello" in shell.run("agents", "check", "Desk", *there).stdout
    shell.run("create", "--spec", write(shell, ["one", "hold on"]), *there)
    assert "--force-overwrite" in shell.run("create", "--spec", "spec.yaml", *there, code=2).stderr
    assert shell.run("list", *there).stdout.splitlines()[1].split()[:4] == ["Checks", "Desk", "2", "1"]

    assert "--job-id" in shell.run("results", "--use-most-recent", *there, code=2).stderr
    hint = shell.run("run", "--api-name", "Checks", *there).stdout
    assert hint == f"proctor resume --job-id {run_id_in(hint)} --server team\n"
    shell.run("resume", "--use-most-recent", "--wait", 0.002, *there, code=4)
    shell.run("cancel", "--use-most-recent", *there)
    assert "not ok" in shell.run("results", "--use-most-recent", "--result-format", "tap", *there, code=3).stdout

    agent.release()
    assert "<testcase" in shell.run("run", "--spec", "spec.yaml", "--result-format", "junit", *there).stdout
    server.terminate()
    assert server.wait() == 0
