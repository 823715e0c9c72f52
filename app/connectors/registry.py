"""From an agent's configuration to its connector. Only the one in use is imported."""

from app.connectors.base import Connector, Pace
from app.connectors.http import HttpConnector
from app.connectors.wire import Wire
from app.kit.outbound import Outbound
from app.kit.settings import Settings
from app.specs.agents import AgentConfig
from app.specs.connections import HttpConfig


def connect(config: AgentConfig, outbound: Outbound, settings: Settings, pace: Pace | None = None) -> Connector:
    """`config` holds its credentials. Nothing is called until a session opens."""
    assert isinstance(config.connector, HttpConfig)
    return HttpConnector(config.connector, Wire(config, outbound, pace))
