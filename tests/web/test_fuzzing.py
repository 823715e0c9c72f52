"""Schemathesis against every route. It invents URLs, so this Proctor has no worker and can connect nowhere."""

import asyncio
import os
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp.abc import AbstractResolver

from app.resources.access.service import authenticate
from tests.support.api import proctor_in_process
from tests.web.furnishing import MARK, OPERATIONS

pytestmark = pytest.mark.peers

EXAMPLES = os.environ.get("PROCTOR_FUZZ_EXAMPLES", "10")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


class NoLookups(AbstractResolver):
    def __init__(self, **options):
        pass

    async def resolve(self, host, port=0, family=socket.AF_INET):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.fixture
async def sealed(furnished, judged, agent, monkeypatch):
    monkeypatch.setattr("app.kit.addresses.AddressPolicy.refusal", lambda *arguments: "sealed off")
    monkeypatch.setattr("app.kit.outbound.socket", SimpleNamespace())
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", NoLookups)
    async with proctor_in_process(judged, workers=0) as api:
        heard = len(agent.requests)
        assert "sealed off" in (await api.call("POST", f"/v1/agents/{MARK}/check", {})).text
        assert len(agent.requests) == heard
        # No run will end, so requests that would wait for one must answer at once.
        api.runtime.closing = True
        admin = await authenticate(api.runtime, api.key)

        async def despite_revocation(runtime, key):
            return admin if key == api.key else await authenticate(runtime, key)

        monkeypatch.setattr("app.resources.routing.authenticate", despite_revocation)
        yield api


def with_real_ids(furnished):
    """Configuration that makes requests reach what the workspace holds."""
    for method, path in OPERATIONS:
        name = path.partition("{")[2].partition("}")[0]
        if name and method != "DELETE":
            known = furnished.ids[path.split("/")[2]]
            yield f'[[operations]]\ninclude-name = "{method} {path}"\nparameters = {{"path.{name}" = "{known}"}}\n'


@pytest.mark.parametrize("real_ids", [True, False])
async def test_no_request_gets_a_5xx_or_an_undescribed_answer(sealed, furnished, tmp_path, real_ids):
    (tmp_path / "schemathesis.toml").write_text("".join(with_real_ids(furnished)) if real_ids else "")
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{sealed.url}/openapi.json", "--header", f"Authorization: Bearer {sealed.key}"),
        *("--checks", CHECKS, "--seed", "1", "--max-examples", EXAMPLES, "--max-redirects", "0"),
        *(("--phases", "coverage,fuzzing", "--exclude-method", "DELETE") if real_ids else ("--phases", "fuzzing")),
        *("--suppress-health-check", "all", "--generation-database", "none", "--no-shrink", "--no-color"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    print(output.decode()[-1500:])
