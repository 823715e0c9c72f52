import pytest

from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_configured_judge(monkeypatch):
    for name in ("", "_URL", "_MODEL", "_API_KEY", "_EMBEDDING_MODEL"):
        monkeypatch.delenv(f"PROCTOR_JUDGE{name}", raising=False)


@pytest.fixture
async def server():
    async with ModelServer() as server:
        yield server
