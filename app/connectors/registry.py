"""From an agent's configuration to its connector. Only the one in use is imported."""

from app.connectors.base import Connector
from app.connectors.wire import Wire
from app.kit.outbound import Outbound, Pace
from app.kit.settings import Settings
from app.specs.agents import AgentConfig


def connect(config: AgentConfig, outbound: Outbound, settings: Settings, pace: Pace | None = None) -> Connector:
    """`config` holds its credentials. Nothing is called until a session opens."""
    section = config.connector
    wire = Wire(config, outbound, pace)
    match section.kind:
        case "http":
            from app.connectors.http import HttpConnector

            return HttpConnector(section, wire)
        case "openai":
            from app.connectors.openai import OpenAiConnector

            return OpenAiConnector(section, wire)
        case "a2a":
            from app.connectors.a2a import A2aConnector

            return A2aConnector(section, wire)
        case "agentforce":
            from app.connectors.agentforce import AgentforceConnector

            return AgentforceConnector(section, wire, settings.agentforce_api_url, config.variables)
