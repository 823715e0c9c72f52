"""Reading the test file that a command is given."""

import sys
from pathlib import Path

from agent_proctor.cli.terminal import about_file, read_input
from agent_proctor.kit.errors import Invalid
from agent_proctor.specs.suites.row_files import with_row_files


def read_spec(path: str | None) -> tuple[str, bytes]:
    """The file's name and content. With no path, what is piped in."""
    if path is None and sys.stdin.isatty():
        raise Invalid("Give the file with --spec, or pipe it in")
    name = path or "-"
    with about_file(name):
        return name, read_test_file(name)


def read_test_file(path: str) -> bytes:
    return with_row_files(read_input(path), Path(path).parent)
