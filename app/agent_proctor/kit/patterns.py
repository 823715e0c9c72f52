"""Users' regular expressions, run by RE2, whose time is linear in the text."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from agent_proctor.kit.checkpoints import checkpoint
from agent_proctor.kit.text import shorten, storable

_QUICK_STEPS = 1_000_000


class BadPattern(ValueError):
    pass


class Pattern:
    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def search(self, text: str) -> object | None:
        return self._match(self._compiled.search, text)

    def fullmatch(self, text: str) -> object | None:
        return self._match(self._compiled.fullmatch, text)

    def _match(self, method: Callable[[str], object], text: str) -> object | None:
        # At worst RE2 takes a step for each character and each instruction of the pattern.
        checkpoint(before_slow_call=len(text) * self._compiled.programsize > _QUICK_STEPS)
        return method(storable(text))


@lru_cache(maxsize=128)
def compile_pattern(pattern: str) -> Pattern:
    # Most files have no pattern.
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return Pattern(re2.compile(storable(pattern), options))
    except re2.error as error:
        cause = shorten(error.args[0].decode(errors="replace"), 80)
        raise BadPattern(
            f"'{shorten(pattern, 80)}' is not a valid regular expression: {cause} "
            "(the syntax is RE2's, which has no lookaround or backreferences)"
        ) from None


def search(pattern: str, text: str) -> bool:
    return compile_pattern(pattern).search(text) is not None
