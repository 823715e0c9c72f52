import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from agent_proctor.cli import converting, starters, validating
from tests.specs.files import EVERYTHING, read, spec

TABLE = "Utterance,Expected Topic\nHi,Greeting\n"
STEPS = [
    {"type": "agent.create_session", "id": "cs"},
    {"type": "agent.send_message", "id": "sm", "session_id": "{cs.session_id}", "utterance": "Hi"},
    {
        "type": "evaluator.string_assertion",
        "id": "e",
        "actual": "{sm.response}",
        "operator": "equals",
        "expected": "Ho",
    },
]


@pytest.fixture
def proctor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.yaml").write_text(EVERYTHING)
    Path("bad.yaml").write_text(spec("- utterance: Hi\n  expectedTopik: A"))
    Path("table.csv").write_text(TABLE)
    Path("payload.json").write_text(json.dumps({"tests": [{"id": "t", "steps": STEPS}]}))
    commands = typer.Typer()
    for command in (validating.validate, converting.convert, starters.init):
        commands.command()(command)
    return lambda line, **options: CliRunner().invoke(commands, line, catch_exceptions=False, **options)


class TestValidate:
    def test_every_kind_of_file(self, proctor):
        result = proctor("validate good.yaml table.csv payload.json -", input=EVERYTHING)
        assert result.exit_code == 0
        assert result.stdout.splitlines() == [
            "good.yaml: valid, 3 cases, 10 checks",
            "table.csv: valid, 1 case, 1 check",
            "payload.json: valid, 1 case, 1 check",
            "-: valid, 3 cases, 10 checks",
        ]

    @pytest.mark.parametrize(
        ("text", "told"),
        [
            ("template: Hi {{Name}}\n# connector: none", "-: valid prompt file"),
            ('{"template": "Hi", "connector": {"url": "http://127.0.0.1/v1", "model": "m"}}', "-: valid prompt file"),
            ("template: Hi\nactiv: true", "-: error: line 2: unknown key 'activ'; did you mean 'active'?"),
            ("connector: {kind: http, url: 'http://127.0.0.1/'}\n# template: none", "-: valid agent file"),
        ],
    )
    def test_a_prompt_is_told_from_an_agent_by_its_keys(self, proctor, text, told):
        assert proctor("validate -", input=text).stdout.splitlines()[0] == told

    def test_one_bad_file_exits_2_and_the_others_are_still_read(self, proctor):
        result = proctor("validate absent.yaml bad.yaml good.yaml --json")
        absent, bad, good = json.loads(result.stdout)["files"]
        assert result.exit_code == 2
        assert absent["errors"] == ["Cannot read absent.yaml: No such file or directory"]
        assert not bad["valid"]
        assert bad["errors"] == ["line 5: test case 1: unknown key 'expectedTopik'; did you mean 'expectedTopic'?"]
        assert good == {"path": "good.yaml", "valid": True, "cases": 3, "checks": 10, "warnings": [], "errors": []}

    def test_a_warning_does_not_fail(self, proctor):
        result = proctor("validate -", input=spec("- utterance: Hi"))
        assert result.exit_code == 0
        assert "-: warning: line 4: test case 1: checks nothing" in result.stdout

    def test_the_limit_on_cases_is_the_setting(self, proctor):
        result = proctor("validate good.yaml", env={"PROCTOR_MAX_CASES": "2"})
        assert result.exit_code == 2
        assert "more than 2 test cases" in result.stdout

    def test_a_bad_agent_file(self, proctor):
        result = proctor("validate -", input="connector: {url: 'http://127.0.0.1/'}\ntimeoutSecond: 3")
        assert "line 2: unknown key 'timeoutSecond'; did you mean 'timeoutSeconds'?" in result.stdout

    def test_a_file_cannot_steer_the_terminal(self, proctor):
        assert r"unknown key '\x1b[2J'" in proctor("validate -", input=spec(r'- {"\e[2J": a}')).stdout


class TestConvert:
    def test_the_file_goes_to_standard_output_and_warnings_to_standard_error(self, proctor):
        result = proctor("convert good.yaml --to XML")
        assert read(result.stdout_bytes) == read(EVERYTHING)
        assert "good.yaml: warning: <tag> is Proctor's addition" in result.stderr

    def test_a_csv_takes_its_agent_from_the_flag(self, proctor):
        assert json.loads(proctor("convert table.csv --to json --agent Desk").stdout) == {
            "name": "table",
            "subjectType": "AGENT",
            "subjectName": "Desk",
            "testCases": [{"utterance": "Hi", "expectedTopic": "Greeting"}],
        }

    @pytest.mark.parametrize(("file", "message"), [("table.csv", "--agent"), ("bad.yaml", "bad.yaml: error: line 5")])
    def test_a_refusal_writes_nothing(self, proctor, file, message):
        result = proctor(f"convert {file} --to yaml")
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


class TestInit:
    def test_the_starters_are_valid(self, proctor):
        assert proctor("init new").exit_code == 0
        assert proctor("validate new/spec.yaml new/agent.yaml").stdout.splitlines() == [
            "new/spec.yaml: valid, 2 cases, 7 checks",
            "new/agent.yaml: valid agent file",
        ]

    def test_nothing_is_overwritten_unasked(self, proctor):
        Path("agent.yaml").write_text("mine")
        assert proctor("init").exit_code == 2
        assert (Path("agent.yaml").read_text(), Path("spec.yaml").exists()) == ("mine", False)
        assert proctor("init --force-overwrite").exit_code == 0
        assert "connector:" in Path("agent.yaml").read_text()
