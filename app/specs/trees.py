"""A user's file as mappings, lists and text that remember their lines. Every format is read into this."""

import json
import math
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import JsonValue

from app.kit.errors import InvalidFile, Problem
from app.kit.limits import MAX_EXPANDED_BYTES, MAX_NESTING, MEGABYTE

MAX_PROBLEMS = 100
TOO_DEEP = f"the file is nested more than {MAX_NESTING} levels deep, which is the limit"
TOO_LARGE = f"the file expands to more than {MAX_EXPANDED_BYTES // MEGABYTE} MB, which is the limit"


class Plain(str):
    """An unquoted number or boolean, still spelled as it was typed."""

    __slots__ = ()


class Map(dict[str, Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}

    def put(self, key: str, value: Any, line: int) -> None:
        self[key] = value
        self.lines[key] = line


class Seq(list[Any]):
    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []

    def add(self, value: Any, line: int) -> None:
        self.append(value)
        self.lines.append(line)


class Findings:
    """What is wrong with a file, and what is only worth a warning."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, message: str, line: int | None) -> None:
        if len(self.errors) == MAX_PROBLEMS:
            raise InvalidFile([*self.errors, Problem(f"stopped after the first {MAX_PROBLEMS} problems", line)])
        self.errors.append(Problem(message, line))

    def warn(self, message: str, line: int | None) -> None:
        if len(self.warnings) < MAX_PROBLEMS:
            self.warnings.append(Problem(message, line))
        elif len(self.warnings) == MAX_PROBLEMS:
            self.warnings.append(Problem(f"only the first {MAX_PROBLEMS} warnings are shown", line))

    def refuse_if_wrong(self) -> None:
        if self.errors:
            raise InvalidFile(sorted(self.errors, key=lambda problem: problem.line or 0))


def refusal(message: str, line: int | None = None) -> InvalidFile:
    return InvalidFile([Problem(message, line)])


def too_many_cases(limit: int, line: int | None) -> InvalidFile:
    return refusal(
        f"more than {limit:,} test cases, which is the limit; split the file or raise PROCTOR_MAX_CASES", line
    )


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    return next((by_folded[match] for match in get_close_matches(word[:100].casefold(), by_folded, 1, cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, else all of them."""
    names = list(known)
    match = nearest(word, names)
    return f"did you mean '{match}'?" if match else f"use one of: {', '.join(names)}"


def typed(value: Any) -> JsonValue:
    """A plain copy, in which unquoted numbers and booleans are numbers and booleans."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, Plain):
        scalar: float = json.loads(value.lower())
        return scalar if math.isfinite(scalar) else str(value)
    return value  # type: ignore[no-any-return]


def without_lines(value: Any) -> Any:
    """For JSON inside a cell, whose lines are not the file's."""
    return list(value) if isinstance(value, Seq) else dict(value) if isinstance(value, Map) else value


def decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise refusal(
            "the file is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')",
            data.count(b"\n", 0, error.start) + 1,
        ) from None
