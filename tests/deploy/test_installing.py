"""Proctor as a user installs it: into a new environment, away from the checkout."""

import json
import os
import sys
import zipfile

import pytest

from tests.deploy.commands import run
from tests.support.scripted_agent import suite
from tests.test_layers import IMPORTS

pytestmark = pytest.mark.install

LOCAL_EXTRA = {"torch", "transformers", "huggingface_hub"}


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source distribution, so that it is checked too.
    run(sys.executable, "-m", "build", "--outdir", folder, checkout)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(checkout):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", "The working tree"]):
        run("git", *identity, *arguments, cwd=checkout)
    return f"git+{checkout.as_uri()}"


def test_the_wheel_has_the_pages_the_rubrics_the_migrations_and_the_example(wheel, checkout):
    def files(folder):
        return {str(path.relative_to(checkout)) for path in (checkout / folder).rglob("*") if path.is_file()}

    expected = files("app") | {f"app/{name}" for name in files("migrations") | files("examples")}
    assert any(name.startswith("app/console/templates/") for name in expected)
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("app/")} == expected


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_installed_command_runs_the_demo_and_a_spec(source, request, tmp_path, agent):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", request.getfixturevalue(source), cwd=tmp_path)
    # Many libraries are imported only where they are used, which these two commands may not reach.
    libraries = {name[0] for _, name in IMPORTS} - LOCAL_EXTRA
    run(tmp_path / "venv/bin/python", "-c", f"import {', '.join(sorted(libraries))}", cwd=tmp_path)
    (tmp_path / "spec.json").write_text(json.dumps(suite(3)))

    def proctor(*arguments):
        environment = {"PATH": os.defpath, "HOME": str(tmp_path), "PROCTOR_LOG_LEVEL": "debug"}
        command = [tmp_path / "venv/bin/proctor", *arguments, "--result-format", "json"]
        return json.loads(run(*command, cwd=tmp_path, env=environment))

    assert proctor("demo")["verdict"] == "passed"
    results = proctor("run", "--spec", "spec.json", "--agent-url", agent.url)
    assert (results["verdict"], results["summary"]["cases"]["passed"], len(agent.requests)) == ("passed", 3, 3)
