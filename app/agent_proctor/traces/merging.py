"""Joining the calls that a reply names with those that its spans show, so that each counts once."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from agent_proctor.kit.json_values import as_number
from agent_proctor.model.names import same_action
from agent_proctor.model.reply import Action

_HANDOFF = re.compile(r"(?:handoff to |transfer_to_)(.+)")


def merge_calls(replied: Sequence[Action], traced: Sequence[Action]) -> list[Action]:
    """In the spans' order. A call that only the reply names follows the one before it there."""
    # From a place among the traced calls to the same call's place in the reply.
    partners: dict[int, int] = {}

    def pair(key: Callable[[Action], Hashable], fits: Callable[[Action, Action], bool] = lambda *_: True) -> None:
        taken = set(partners.values())
        free: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for place, call in enumerate(traced):
            if place not in partners:
                free[key(call)].append(place)
        free.pop(None, None)
        for own_place, call in enumerate(replied):
            if own_place not in taken:
                candidates = free[key(call)]
                # Only the next few are tried, which keeps the time linear.
                nearest = (candidates[index] for index in range(min(len(candidates), 20)))
                if (match := next((place for place in nearest if fits(call, traced[place])), None)) is not None:
                    candidates.remove(match)
                    partners[match] = own_place

    # The surest signs first. Some models give every call the same id.
    pair(lambda call: (call.id, call.name, _spelled(call.input)) if call.id else None)
    pair(lambda call: (call.id, call.name) if call.id else None)
    pair(lambda call: (call.name, _spelled(call.input)))
    pair(lambda call: call.name, lambda one, other: _within(one.input, other.input) or _within(other.input, one.input))
    # One side may give the tool's namespace.
    pair(lambda call: call.id, _has_same_name)
    pair(lambda call: _spelled(call.input), _has_same_name)
    pair(lambda call: handed_to(call.name))

    places = {own_place: place for place, own_place in partners.items()}
    following: defaultdict[int, list[Action]] = defaultdict(list)
    last = -1
    for own_place, call in enumerate(replied):
        if own_place in places:
            last = places[own_place]
        else:
            following[last].append(call)
    merged = following[-1]
    for place, call in enumerate(traced):
        merged += [_joined(replied[partners[place]], call) if place in partners else call, *following[place]]
    return merged


def _has_same_name(one: Action, other: Action) -> bool:
    return same_action(one.name, other.name)


def _joined(replied: Action, traced: Action) -> Action:
    # The span has what the tool was really given, unless it lost the argument's key or has nothing.
    spans_input = (isinstance(traced.input, dict) and traced.input) or replied.input is None
    return replied.model_copy(
        update={
            "input": traced.input if spans_input else replied.input,
            "output": traced.output if replied.output is None else replied.output,
            "error": replied.error or traced.error,
            "latency_ms": traced.latency_ms if replied.latency_ms is None else replied.latency_ms,
            "id": replied.id or traced.id,
            "agent": traced.agent or replied.agent,
            "source": "both",
        }
    )


def _spelled(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _within(part: Any, whole: Any) -> bool:
    """Whether one input may be the other, seen before defaults were added, without its key, or not at all."""
    if part is None or part == whole:
        return True
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and _within(part[key], whole[key]) for key in part)
    if isinstance(whole, dict):
        return list(whole.values()) == [part]
    return as_number(part) is not None and as_number(part) == as_number(whole)


def handed_to(name: str) -> str | None:
    """OpenAI's Agents SDK calls the tool `transfer_to_billing_desk`, and its span `handoff to Billing desk`."""
    found = _HANDOFF.fullmatch(name)
    return re.sub(r"\W", "_", found[1]).lower() if found else None
