"""When a request to an agent or a model is sent again, and after how long."""

import random
from asyncio import sleep
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from agent_proctor.kit.outbound import OutboundError, Refused, TimedOut, Unreachable
from agent_proctor.kit.responses import Response


@dataclass(frozen=True)
class Resends:
    # The pause before each resend. Few for a server that is down, since every case of a run pays them.
    fault_pauses: Sequence[float]
    busy_pauses: Sequence[float]
    # How many resends a busy server gets while it says when to come back.
    invited: int
    is_busy: Callable[[Response], bool]
    # The statuses with which the server turns a request away, so that a resend repeats no side effect.
    unprocessed: Sequence[int] = (429, 503)

    async def send(self, attempt: Callable[[], Awaitable[Response]], patience: float, side_effects: bool) -> Response:
        """The last attempt's response or error. With `side_effects`, only what was surely not processed is resent."""
        fault_pauses, turned_away = iter(self.fault_pauses), 0
        faults = self.unprocessed if side_effects else (408, *range(500, 600))
        while True:
            try:
                response = await attempt()
            except OutboundError as error:
                again = isinstance(error, Unreachable) or not (side_effects or isinstance(error, Refused | TimedOut))
                if not again or (pause := next(fault_pauses, None)) is None:
                    raise
            else:
                if response.ok:
                    return response
                asked = response.retry_after
                if response.status in self.unprocessed and self.is_busy(response):
                    pauses = self.busy_pauses if asked is None else [asked] * self.invited
                    pause = pauses[turned_away] if turned_away < len(pauses) else None
                    turned_away += 1
                else:
                    pause = next(fault_pauses, None) if response.status in faults else None
                if pause is not None and asked is not None:
                    pause = max(asked, 0.02)
                if pause is None or pause > patience:
                    return response
            patience -= pause
            # Spread out, so that requests turned away together do not come back together.
            await sleep(pause * random.uniform(1, 1.25))
