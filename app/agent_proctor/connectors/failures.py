"""The signs, inside a successful HTTP response, that the agent's reply is broken."""

import re
from typing import Any

from agent_proctor.connectors.drafts import Draft
from agent_proctor.connectors.mapping import find, kinds_of
from agent_proctor.kit.finishes import FINISH_KEYS, bad_finish_in
from agent_proctor.kit.json_values import as_text
from agent_proctor.kit.models import lowered

_ERROR_KEYS = (
    *("error", "errors", "Error", "exception", "__error__", "isError", "is_error"),
    *("errorCode", "error_code", "errorMessage", "error_message"),
)
_FAILED_STATUSES = ("error", "errored", "failed", "failure", "timeout", "timed_out")
_STATUS_KEYS = ("status", "statusCode", "status_code")
_NO_ERROR = ("", "0", "ok", "none", "null", "false", "success")
_ERROR_KIND = re.compile(
    r"(^|[._:-]|run|stream|agent)(error(ed|event)?|exception|failed|failure|incomplete|abort(ed)?)$"
    r"|^run.?cancell?ed$|^error[._:-]"
)
_TOOL_KIND = re.compile(r"(^|[^a-z])(tool|function|action|mcp)|_call|^call$")
_CALL_KEYS = ("toolCallId", "tool_call_id", "tool_use_id", "tool", "toolName", "tool_name")
# A part with none of these keys says nothing of how the reply ended.
_TELLING_KEYS = {*_ERROR_KEYS, *_STATUS_KEYS, *FINISH_KEYS, "success", "ok", "metadata"}


def error_text(value: Any) -> str | None:
    """What an error field says, unless it says that all is well."""
    if not value or (isinstance(value, str) and value.strip().lower() in _NO_ERROR):
        return None
    if isinstance(value, dict) and all(error_text(part) is None for part in value.values()):
        return None
    return "it failed" if value is True else as_text(value)


def is_about_a_tool(document: Any, event_name: str = "") -> bool:
    keys = document if isinstance(document, dict) else {}
    names_a_call = keys.get("role") == "tool" or any(keys.get(key) for key in _CALL_KEYS)
    return names_a_call or any(map(_TOOL_KIND.search, kinds_of(document, event_name)))


def note_failure(draft: Draft, document: Any, error_path: str | bool | None = None, event_name: str = "") -> None:
    """`error_path` names the agent's error field, and is False for an agent that has none. Only an event has a name."""
    if isinstance(error_path, str):
        for value in find(document, error_path):
            if said := error_text(value):
                draft.fail("the agent reported an error", said)
    # A whole reply may name a tool beside the agent's error. Only an event can be about nothing else.
    if event_name and is_about_a_tool(document, event_name):
        return
    if (event_name or error_path is None) and any(map(_ERROR_KIND.search, kinds_of(document, event_name))):
        draft.fail("the agent reported an error", document)
    for part in _parts_that_tell(document):
        if error_path is None and says_it_failed(part):
            draft.fail("the agent reported an error", {key: part[key] for key in _ERROR_KEYS if part.get(key)} or part)
        ending = part["metadata"] | part if isinstance(part.get("metadata"), dict) else part
        if reason := bad_finish_in(ending):
            draft.fail("the agent's reply was cut off", reason)


def says_it_failed(part: dict[str, Any]) -> bool:
    """Of a reply, or of one call."""
    return (
        any(error_text(part[key]) for key in part.keys() & _ERROR_KEYS)
        or lowered(part.get("status")) in _FAILED_STATUSES
        or any(type(part[key]) is int and 400 <= part[key] < 600 for key in part.keys() & _STATUS_KEYS)
        or part.get("success") is False
        or part.get("ok") is False
    )


def _parts_that_tell(document: Any) -> list[dict[str, Any]]:
    """The reply itself, and the places where the common model APIs and LangChain say how it ended."""
    if isinstance(document, list):
        return [item for item in document if isinstance(item, dict) and not is_about_a_tool(item)]
    if not isinstance(document, dict):
        return []
    parts = [document, *map(document.get, ("delta", "message", "response", "response_metadata", "messageMetadata"))]
    for key in ("choices", "candidates"):
        if isinstance(document.get(key), list):
            parts += document[key][:1]
    if "messages" in document:
        parts += find(document, "$.messages[-1].response_metadata")
    return [part for part in parts if isinstance(part, dict) and not _TELLING_KEYS.isdisjoint(part)]
