"""Finding the calls in an agent's JSON, however it splits, updates or repeats them."""

import json
from collections import Counter, defaultdict
from typing import Any

from agent_proctor.connectors.base import AgentError
from agent_proctor.connectors.drafts import Call, Draft
from agent_proctor.connectors.failures import error_text, says_it_failed
from agent_proctor.connectors.mapping import find, first, flattened, matches, wrong_type
from agent_proctor.kit.json_values import as_text, decoded
from agent_proctor.model.reply import Action
from agent_proctor.specs.agents.connectors import ActionPaths

_INPUT_KEYS = ("input", "args", "arguments")
_ID_KEYS = ("id", "toolCallId", "tool_call_id", "call_id")


class ActionReader:
    """Reads the actions of one session's replies."""

    def __init__(self, paths: ActionPaths, *, snapshots: bool = False) -> None:
        """With `snapshots`, each document of a reply may list again the calls of those before it."""
        self._paths = paths
        self._snapshots = snapshots
        self._earlier: dict[tuple[str | None, str, str], int] = {}

    def read(self, documents: list[Any], draft: Draft) -> None:
        # The latest call with each id or stream index, and the latest of all under None.
        latest: dict[object, Call] = {}
        by_name: dict[tuple[str | None, str], list[Call]] = defaultdict(list)
        if path := self._paths.actions:
            draft.actions_matched = any(matches(document, path) for document in documents)
        for document in documents:
            entries = [self._entry(found) for found in self._found(document)]
            if self._snapshots:
                _add_snapshot(entries, by_name, draft)
            else:
                self._add_event(entries, latest, draft)
        for call in draft.calls:
            call.whole()
        self._add_tool_messages(documents, draft)
        if self._paths.action_id:
            draft.calls = self._new(draft.calls)

    def _found(self, document: Any) -> list[Any]:
        path = self._paths.actions
        found = find(document, path, "actions")
        for value in found:
            # Text such as "['A', 'B']" would pass for one action, and a forbidden one would go unseen.
            if not isinstance(value, list) and (path is None or (isinstance(value, str) and value.startswith("["))):
                raise wrong_type(path or "`actions`", value, "a list")
        return flattened(found)

    def _entry(self, found: Any) -> tuple[Action, int | None]:
        """The action, with its input as it came and no name if it only continues another, and its stream index."""
        if isinstance(found, str):
            return Action(name=found.strip() and found), None
        if not isinstance(found, dict):
            raise wrong_type("an action", found, "a name or an object")
        paths = self._paths
        # OpenAI's tool calls and Agentforce's invoked actions keep their details under `function`.
        details = {**found, **found["function"]} if isinstance(found.get("function"), dict) else found
        name, latency, index = first(details, paths.action_name, "name"), found.get("latencyMs"), found.get("index")
        given = first(details, paths.action_input, *_INPUT_KEYS)
        call_id = first(details, paths.action_id, *_ID_KEYS)
        action = Action(
            name=name if isinstance(name, str) and name.strip() else "",
            id=None if call_id in (None, "") else as_text(call_id),
            input=details.get("arguments") if given is None else given,
            output=first(details, paths.action_output, "output", "result"),
            error=error_text(first(details, paths.action_error, "error", "errors", "isError", "is_error")),
            latency_ms=latency
            if latency is not None and type(latency) in (int, float) and 0 <= latency < 1e12
            else None,
        )
        if paths.action_error is None and action.error is None and says_it_failed(found):
            action.error = as_text(action.output or "it failed")
        return action, index if type(index) is int else None

    def _add_event(self, entries: list[tuple[Action, int | None]], latest: dict[object, Call], draft: Draft) -> None:
        # Two entries of one document are two calls, whatever their ids.
        added: set[int] = set()
        for entry, index in entries:
            call = latest.get(entry.id or index)
            if not entry.name and (call is None or (entry.id is None and index is None)):
                # With no id that is known, only a piece of input text can belong to a call before it.
                call = latest.get(index)
                call = (
                    call
                    if call and call.fragments and isinstance(entry.input, str) and not _is_whole(call.fragments)
                    else None
                )
            if call is None or (entry.name and (id(call) in added or not self._continues(call, entry, index))):
                if not entry.name:
                    raise AgentError(
                        f"an action in the agent's reply has no name at {self._paths.action_name or '`name`'}"
                    )
                call = Call(entry if entry.input is None else entry.model_copy(update={"input": None}))
                draft.calls.append(call)
            added.add(id(call))
            latest[entry.id] = latest[index] = latest[None] = call
            # An entry with a name and a whole input repeats what the fragments spelt.
            given = (
                decoded(entry.input)
                if entry.name and (not call.fragments or _is_whole(call.fragments))
                else entry.input
            )
            if isinstance(given, str):
                call.fragments.append(given)
            elif given is not None:
                call.action.input, call.fragments = given, []
            _update(call.action, entry)

    def _continues(self, call: Call, entry: Action, index: int | None) -> bool:
        """Whether an entry that has a name is more of an earlier event's call, and not the same tool called again."""
        if call.action.name != entry.name or (entry.id is None and index is None):
            return False
        if call.fragments and isinstance(entry.input, str) and not _is_whole(call.fragments):
            return True
        known, given = decoded("".join(call.fragments)) if call.fragments else call.action.input, decoded(entry.input)
        if entry.id is None or not (given is None or _has_grown(known, given)):
            return False
        has_ended = call.action.output is not None or call.action.error is not None
        adds = known != given or entry.output is not None or entry.error is not None
        return self._paths.action_id is not None or (adds and not has_ended)

    def _add_tool_messages(self, documents: list[Any], draft: Draft) -> None:
        path = self._paths.tool_messages
        if path is None:
            return
        calls: dict[str | None, list[Action]] = defaultdict(list)
        for call in draft.calls:
            calls[call.action.id].append(call.action)
        # Ids are reused, so the answers with one id go to its calls in order. Each snapshot starts over.
        answered: Counter[str] = Counter()
        for document in documents:
            if self._snapshots:
                answered.clear()
            for message in flattened(find(document, path)):
                if not isinstance(message, dict) or "tool_call_id" not in message:
                    continue
                call_id = as_text(message["tool_call_id"])
                for action in calls[call_id][answered[call_id] : answered[call_id] + 1]:
                    if action.output is None:
                        action.output = decoded(message.get("content"))
                    if message.get("status") == "error":
                        action.error = as_text(action.output)
                answered[call_id] += 1

    def _new(self, calls: list[Call]) -> list[Call]:
        """Without the calls that an earlier turn had, with the same id, name and input."""
        new = []
        seen: Counter[tuple[str | None, str, str]] = Counter()
        for call in calls:
            key = (call.action.id, call.action.name, json.dumps(call.action.input, sort_keys=True))
            seen[key] += 1
            if call.action.id is None or seen[key] > self._earlier.get(key, 0):
                new.append(call)
        self._earlier |= {key: count for key, count in seen.items() if count > self._earlier.get(key, 0)}
        return new


def _add_snapshot(
    entries: list[tuple[Action, int | None]], by_name: dict[tuple[str | None, str], list[Call]], draft: Draft
) -> None:
    """An entry that the snapshots before had is updated, and any other is added. None is dropped."""
    unmatched: dict[tuple[str | None, str], list[Call]] = {}
    # Looking no further back keeps the time in step with the stream's size. At worst, a call counts twice.
    reach = len(entries) + 100
    for entry, _ in entries:
        key, given = (entry.id, entry.name), decoded(entry.input)
        candidates = unmatched[key] if key in unmatched else unmatched.setdefault(key, by_name[key][-reach:])
        at = next((at for at, call in enumerate(candidates) if _is_same(call.action, given)), None)
        if at is None:
            call = draft.call(entry.name, id=entry.id)
            by_name[key].append(call)
        else:
            call = candidates.pop(at)
        if given is not None:
            call.action.input = {} if given == "" else given
        _update(call.action, entry)


def _is_same(known: Action, given: Any) -> bool:
    if known.id is None:
        return known.input is None or known.input == given
    return given is None or _has_grown(known.input, given)


def _has_grown(known: Any, given: Any) -> bool:
    """Whether `given` can be a later view of the same input."""
    if isinstance(known, dict) and isinstance(given, dict):
        return all(key in given and given[key] == value for key, value in known.items())
    # Text that should have been JSON was not yet complete.
    return not known or known == given or (isinstance(known, str) and known.startswith("{"))


def _is_whole(fragments: list[str]) -> bool:
    return fragments[-1].rstrip().endswith("}") and not isinstance(decoded("".join(fragments)), str)


def _update(action: Action, entry: Action) -> None:
    if entry.output is not None:
        action.output = entry.output
    if entry.error:
        action.error = entry.error
    if entry.latency_ms is not None:
        action.latency_ms = entry.latency_ms
