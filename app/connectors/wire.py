"""Requests to one agent: its rate cap, its timeout, the resend rules, and errors that hold no credential."""

import asyncio
import random
from collections.abc import Callable, Mapping
from http.client import responses as status_names
from typing import Any

from yarl import URL

from app.connectors.base import AgentError, Pace
from app.connectors.scrubbing import Scrubber
from app.kit.outbound import Outbound, OutboundError, Unreachable
from app.kit.responses import BadJson, Response
from app.specs.agents import AgentConfig

# The pauses before each resend. Few for an agent that is down, since every case of a run pays them.
UNREACHABLE_PAUSES = (0.1, 0.4)
BUSY_PAUSES = (0.25, 0.5, 1.0, 2.0)
# A busy agent that says when to come back is believed for longer, within its timeout.
MAX_INVITED_RESENDS = 10


class Wire:
    def __init__(self, config: AgentConfig, outbound: Outbound, pace: Pace | None = None) -> None:
        self.outbound = outbound
        self.timeout = config.timeout_seconds
        self.scrubber = Scrubber(config)
        self._pace = pace
        # Shown each response that is not `private`, for `proctor agents check`.
        self.listener: Callable[[Response], None] | None = None

    async def request(
        self,
        method: str,
        url: str | URL,
        *,
        headers: Mapping[str, str],
        json: Any = None,
        body: bytes | None = None,
        is_message: bool = False,
        private: bool = False,
        until: Callable[[bytearray], bool] | None = None,
    ) -> Response:
        """Agents have side effects, so only what was surely not processed is sent again."""
        unreachable_pauses = iter(UNREACHABLE_PAUSES)
        turned_away, waited = 0, 0.0
        while True:
            if is_message and self._pace:
                await self._pace()
            try:
                response = await self.outbound.request(
                    method, url, timeout=self.timeout, headers=headers, json=json, body=body, until=until
                )
            except OutboundError as error:
                pause = next(unreachable_pauses, None) if isinstance(error, Unreachable) else None
                if pause is None:
                    raise AgentError(str(error)) from None
            else:
                pause = _pause_after(response, turned_away) if response.unprocessed else None
                if pause is None or waited + pause > self.timeout:
                    if self.listener and not private:
                        self.listener(response)
                    return response
                turned_away += 1
            waited += pause
            # Spread out, so that cases turned away together do not come back together.
            await asyncio.sleep(pause * random.uniform(1, 1.25))

    def require_ok(self, response: Response, sender: str = "the agent") -> None:
        if response.ok:
            return
        cause = f"{sender} answered HTTP {response.status} {status_names.get(response.status, '')}".rstrip()
        if 300 <= response.status < 400:
            raise AgentError(f"{cause}; redirects are not followed, so configure the final URL")
        if response.unprocessed and response.retry_after:
            cause += f" and asked for a wait of {response.retry_after:.0f} s"
        raise self.error(cause, response.text)

    def document(self, response: Response, sender: str = "the agent") -> Any:
        """The JSON of a successful response."""
        self.require_ok(response, sender)
        try:
            return response.json()
        except BadJson as problem:
            raise self.error(f"{sender}'s reply is {problem if response.body else 'empty'}", response.text) from None

    def error(self, cause: str, agents_text: str) -> AgentError:
        excerpt = self.scrubber.excerpt(agents_text)
        return AgentError(f"{cause}: {excerpt}" if excerpt else cause)


def _pause_after(response: Response, resends: int) -> float | None:
    asked = response.retry_after
    if asked is not None:
        return max(asked, 0.05) if resends < MAX_INVITED_RESENDS else None
    return BUSY_PAUSES[resends] if resends < len(BUSY_PAUSES) else None
