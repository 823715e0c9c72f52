"""The points at which `cpu_work` may interrupt a computation. They are apart so that `validate` needs no asyncio."""

from collections.abc import Callable
from contextvars import ContextVar

at_checkpoint: ContextVar[Callable[[bool], None] | None] = ContextVar("at_checkpoint", default=None)


def checkpoint(*, before_slow_call: bool = False) -> None:
    """Outside `compute` it does nothing."""
    if handler := at_checkpoint.get():
        handler(before_slow_call)
