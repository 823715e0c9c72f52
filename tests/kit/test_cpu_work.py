import asyncio
import threading

import pytest

from agent_proctor.kit import cpu_work
from agent_proctor.kit.checkpoints import checkpoint
from agent_proctor.kit.cpu_work import TooSlow, compute


async def test_quick_work_stays_on_the_loop_and_large_work_leaves_it():
    assert await compute(threading.get_ident, None) == threading.get_ident()
    assert await compute(threading.get_ident, None, large=True) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        await compute(lambda: 1 / 0, None, large=True)


async def test_slow_work_lets_the_loop_and_other_owners_go_on():
    released = threading.Event()

    def slow():
        while not released.is_set():
            checkpoint()
        return "done"

    busy = [asyncio.create_task(compute(slow, "busy")) for _ in range(20)]
    await asyncio.sleep(0)
    assert await compute(lambda: "quick", "other", large=True) == "quick"
    released.set()
    assert await asyncio.gather(*busy) == ["done"] * 20


async def test_work_past_the_limit_is_stopped(monkeypatch):
    monkeypatch.setattr(cpu_work, "LIMIT_SECONDS", 0.02)
    threads = []

    def endless():
        threads.append(threading.current_thread())
        while True:
            checkpoint()

    with pytest.raises(TooSlow):
        await compute(endless, None)
    threads[-1].join(30)
    assert not threads[-1].is_alive()
