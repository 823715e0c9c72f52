"""How a reference is written: a JSONPath, or `{step.path}`, alone or inside a longer text."""

import re

from pydantic import JsonValue

from app.kit.jsonpaths import path_problem

BRACED = re.compile(r"\{(?P<step>(?!\d+\.\d)\w[\w -]*)\.(?P<path>\w[^{}]*)\}")
# Inside a longer text a JSONPath has no closing mark, so only names and indexes can belong to it.
_POSITIONAL = re.compile(r"\$\.outputs\[\d+\](?:\.\w+|\[\d+\])*")
EMBEDDED = re.compile(f"{BRACED.pattern}|{_POSITIONAL.pattern}")
_PATH_START = re.compile(r"\$(?:\.[A-Za-z_.*\[]|\[)")
_PATH_GOES_ON = re.compile(r"$|\[|\.\S|-\w")


def is_path(text: str) -> bool:
    """Whether all of the text is meant as one JSONPath."""
    if start := _POSITIONAL.match(text):
        return _PATH_GOES_ON.match(text, start.end()) is not None
    return _PATH_START.match(text) is not None


def has_reference(value: JsonValue) -> bool:
    """Looks at a text, or at the texts one level down in a list or an object."""
    return any(is_path(text.strip()) or EMBEDDED.search(text) for text in texts_in(value))


def texts_in(value: JsonValue) -> list[str]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def output_path(position: int, path: str) -> str:
    """The JSONPath for `{step.path}`, given the step's place among the outputs."""
    return f"$.outputs[{position}].{'response' if path.startswith('response.messages') else path}"


def reference_problem(text: str) -> str | None:
    if not is_path(text) and EMBEDDED.search(text):
        paths = (output_path(0, braced["path"]) for braced in BRACED.finditer(text))
        return next(filter(None, map(path_problem, paths)), None)
    return path_problem(text)
