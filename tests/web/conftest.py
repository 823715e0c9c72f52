import pytest

from tests.support.api import proctor_in_process
from tests.support.model_server import ModelServer
from tests.web.furnishing import Furnished, judge_settings


@pytest.fixture
async def judge():
    async with ModelServer() as server:
        yield server


@pytest.fixture
def judged(settings, judge):
    """Settings with that judge."""
    return type(settings)(**dict(settings) | judge_settings(judge))


@pytest.fixture
async def furnished(judged, agent, judge):
    """Fills the default workspace. The Proctor that did so has stopped, so that nothing changes by itself."""
    async with proctor_in_process(judged) as api:
        return await Furnished(agent, judge).fill(api)


@pytest.fixture
async def owner(furnished, judged):
    """That workspace's admin, on a Proctor with no worker."""
    async with proctor_in_process(judged, workers=0) as api:
        yield api
