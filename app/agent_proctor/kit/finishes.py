"""The ways in which model APIs say that a reply stopped before its end."""

import re
from collections.abc import Mapping
from typing import Any

from agent_proctor.kit.json_values import as_text

FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "incomplete_details")
_BAD_FINISH = re.compile(
    r"error|length|max.?(output.?)?tokens|context.window|content.filter|abort"
    r"|safety|recitation|blocklist|prohibited|spii|malformed|unexpected|insufficient",
    re.IGNORECASE,
)


def is_bad_finish(reason: Any) -> bool:
    return bool(reason) and _BAD_FINISH.search(as_text(reason)) is not None


def bad_finish_in(part: Mapping[str, Any]) -> Any:
    """The reason that it gives for having stopped early, if it gives one."""
    return next(filter(is_bad_finish, map(part.get, FINISH_KEYS)), None)
