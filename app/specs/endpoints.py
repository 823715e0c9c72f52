"""An endpoint that is no agent's, such as a record source, under the rules for an agent's credentials and calls."""

from app.specs.agents import AgentConfig
from app.specs.connections import Endpoint


def as_agent(endpoint: Endpoint, timeout_seconds: float = 60) -> AgentConfig:
    return AgentConfig.model_construct(connector=endpoint, timeout_seconds=timeout_seconds)  # type: ignore[arg-type]
