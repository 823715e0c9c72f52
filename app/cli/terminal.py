"""What every command shares: its two output streams, its exit codes, and reading a file argument."""

import sys
from enum import IntEnum
from pathlib import Path

from app.kit.errors import NotFound, TooLarge
from app.kit.limits import MAX_REQUEST_BYTES, MEGABYTE


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    ERRORED = 3
    NOT_ENDED = 4


def show(text: str) -> None:
    """Reports go to standard output, so that they can be piped."""
    sys.stdout.write(text if text.endswith("\n") else text + "\n")
    sys.stdout.flush()


def tell(text: str) -> None:
    """Progress, warnings and errors go to standard error."""
    print(text, file=sys.stderr, flush=True)


def read_input(path: str) -> bytes:
    """A file's bytes; `-` is standard input."""
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            data = file.read(MAX_REQUEST_BYTES + 1)
    except OSError as error:
        raise NotFound(f"Cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_REQUEST_BYTES:
        raise TooLarge(f"{path} is larger than the limit of {MAX_REQUEST_BYTES // MEGABYTE} MB")
    return data
