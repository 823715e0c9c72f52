"""A live Proctor, an agent and the real `sf`, logged in, together on a network of their own."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.salesforce.cli.installing import node_folder, sf_modules
from tests.salesforce.cli.isolating import only_loopback
from tests.support.processes import Shell
from tests.support.scripted_agent import ScriptedAgent

HERE = Path(__file__).parent
_SWITCHES = (
    "SF_DISABLE_TELEMETRY",
    "SF_SKIP_NEW_VERSION_CHECK",
    "SF_AUTOUPDATE_DISABLE",
    "SF_DISABLE_AUTOUPDATE",
    "SF_DISABLE_DNS_CHECK",
    "SF_DISABLE_LOG_FILE",
    "SF_USE_GENERIC_UNIX_KEYCHAIN",
    "NO_COLOR",
    "CI",
)
_PROJECT = {"packageDirectories": [{"path": "force-app", "default": True}], "sourceApiVersion": "66.0"}


class Salesforce:
    """Runs the CLI in a project and a home of its own, with none of the caller's environment."""

    def __init__(self, folder, node, modules):
        self.project = folder / "project"
        self.sources = self.project / "force-app/main/default"
        self.sources.mkdir(parents=True)
        (folder / "home").mkdir()
        (self.project / "sfdx-project.json").write_text(json.dumps(_PROJECT))
        self._cli = modules / "@salesforce/cli/bin/run.js"
        self._environment = {
            **dict.fromkeys(_SWITCHES, "true"),
            "PATH": os.pathsep.join([str(node), os.defpath]),
            "HOME": str(folder / "home"),
            "NODE_OPTIONS": f'--require "{HERE / "loopback_only.cjs"}"',
            "NODE_PATH": str(modules),
            "NODE_COMPILE_CACHE": str(folder / "compiled"),
            "OCLIF_COLUMNS": "200",
            "OCLIF_TABLE_COLUMN_OVERRIDE": "200",
            "SF_AGENT_TEST_POLLING_FREQUENCY_MS": "100",
        }

    def __call__(self, command, code=0, **environment):
        """Asserts the exit code, and returns what was printed."""
        done = self._node(self._cli, *command.split(), code=code, **environment)
        return done.stdout + done.stderr

    def json(self, command, code=0, **environment):
        answer = json.loads(self._node(self._cli, *command.split(), "--json", code=code, **environment).stdout)
        return answer.get("result", answer)

    def library(self, call, argument):
        return json.loads(self._node(HERE / "library.cjs", call, argument).stdout)

    def _node(self, *arguments, code=0, **environment):
        done = subprocess.run(
            ["node", *arguments],
            cwd=self.project,
            env=self._environment | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == code, done.stdout[-3000:] + done.stderr
        return done


class Proctor:
    def __init__(self, shell):
        self.url, self.key = shell.serve().url, shell.key()
        shell.set(server=self.url, api_key=self.key)
        self.run = shell.run

    def call(self, method, path, body=None):
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Authorization": f"Bearer {self.key}"}, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read()


@pytest.fixture(scope="package")
def tools():
    """Installed before the network is taken away."""
    node = node_folder()
    modules = sf_modules(node)
    with only_loopback():
        yield node, modules


@pytest.fixture(scope="package")
def desk(tools):
    with ScriptedAgent() as running:
        yield running


@pytest.fixture(scope="package")
def proctor(desk, tmp_path_factory):
    """The LLM judge is chosen and has no server, so a run that needs a judge is refused."""
    with Shell(tmp_path_factory.mktemp("proctor"), judge="llm") as shell:
        shell.environment = {name: value for name, value in shell.environment.items() if "proxy" not in name.lower()}
        live = Proctor(shell)
        live.call("PUT", "/v1/agents/Desk", desk.config())
        yield live


@pytest.fixture(scope="package")
def sf(tools, proctor, tmp_path_factory):
    cli = Salesforce(tmp_path_factory.mktemp("sf"), *tools)
    login = f"org login access-token --instance-url {proctor.url} --alias proctor --set-default --no-prompt"
    cli.login = cli.json(login, SF_ACCESS_TOKEN=proctor.key)
    return cli
