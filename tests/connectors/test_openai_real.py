"""A real server and a model so small that only the protocol is under test, not what it says."""

from pathlib import Path

import pytest

from tests.connectors.talking import ask, talk, used
from tests.support.real_model import MODEL, real_model

pytestmark = [pytest.mark.peers, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def url():
    with real_model("--chat-template-file", Path(__file__).with_name("tools_template.jinja")) as base_url:
        yield base_url


async def test_a_conversation(url, connector):
    agent = connector(
        url, kind="openai", model=MODEL, systemPrompt="Be brief.", parameters={"temperature": 0, "stop": ["."]}
    )
    first, second = await talk(agent, "What is the capital of France?", "And of Italy?")
    assert "Paris" in first.response
    assert first.model == MODEL
    assert second.usage.prompt_tokens > first.usage.prompt_tokens > 0
    assert first.usage.completion_tokens > 0


async def test_a_tool_call_and_the_answer_from_its_result(url, connector):
    parameters = {"type": "object", "properties": {"title": {"enum": ["Dune"]}}, "required": ["title"]}
    tool = {"name": "Renew_Loan", "description": "Renews a book", "parameters": parameters, "result": {"days": 14}}
    agent = connector(url, kind="openai", model=MODEL, tools=[tool], parameters={"temperature": 0})
    reply = await ask(agent, "Renew Dune")
    assert used(reply) == [("Renew_Loan", {"title": "Dune"}, {"days": 14})]
    assert "14" in reply.response
