"""What was said, in the two shapes that references and reports know: `generatedData`, and each step's output."""

from typing import Any, get_args

from pydantic import JsonValue

from agent_proctor.checks.references import Unseen
from agent_proctor.kit.json_values import as_text
from agent_proctor.kit.text import shorten
from agent_proctor.model.reply import Action, Observable
from agent_proctor.model.result import EarlierAction, GeneratedData
from agent_proctor.model.transcript import Exchange, Transcript, as_messages, last_with_text
from agent_proctor.specs.steps import Step

# The transcript keeps them whole.
_EARLIER_CHARACTERS = 1_000
_KEYS: dict[str, tuple[str, ...]] = {"topic": ("topic",), "actions": ("invokedActions", "actionsSequence")}
NOT_MEASURED = Unseen("measures", "a recorded conversation has no latency or token count")


def generated_data(
    transcript: Transcript, exchanges: list[Exchange], *, for_references: bool = False, whole_log: bool = True
) -> GeneratedData:
    """Of the last of these exchanges. Of a whole recorded conversation, its last text and all its calls."""
    last = exchanges[-1] if exchanges else None
    conversation = as_messages(exchanges) if len(exchanges) > 1 or transcript.recorded else []
    if last is None or last.reply is None:
        session_id = last.session_id if last else None
        return GeneratedData(session_id=session_id, history_mode=transcript.history_mode, conversation=conversation)
    response, actions = last.reply.response, last.reply.actions
    if transcript.recorded and whole_log:
        response = (exchanges[last_with_text(exchanges)].reply or last.reply).response
        actions = [action for exchange in exchanges if exchange.reply for action in exchange.reply.actions]
    usages = [each.reply.usage for each in exchanges if each.reply and each.reply.usage]
    return GeneratedData(
        topic=last.reply.topic,
        actions_sequence=[action.name for action in actions],
        outcome=response,
        generated_response=response,
        reasoning=None if for_references else last.reply.reasoning,
        session_id=last.session_id,
        invoked_actions=_invoked_actions(actions, reported_only=for_references),
        latency_ms=None if transcript.recorded else round(last.reply.latency_ms, 1),
        usage=sum(usages[1:], usages[0]) if usages else None,
        history_mode=transcript.history_mode,
        conversation=conversation,
    )


def earlier_actions(exchanges: list[Exchange]) -> list[EarlierAction]:
    """Those of every turn but the last, and of a last reply that broke off."""
    return [
        EarlierAction(turn=turn, name=each.name, input=_cut(each.input), output=_cut(each.output), error=each.error)
        for turn, exchange in enumerate(exchanges, 1)
        if (reply := exchange.partial or (exchange.reply if turn < len(exchanges) else None))
        for each in reply.actions
    ]


def _cut(value: JsonValue) -> JsonValue:
    text = as_text(value)
    return value if len(text) <= _EARLIER_CHARACTERS else shorten(text, _EARLIER_CHARACTERS)


def step_outputs(
    steps: list[Step], transcript: Transcript, *, action_details: bool = False, for_references: bool = False
) -> list[dict[str, Any]]:
    """One for each step that was done. A state lists its actions by name, or with `action_details` in full."""
    outputs = []
    exchanges = iter(transcript.exchanges)
    latest: dict[str, Exchange] = {}
    variables = {step.id: step.variables for step in steps}
    for step in steps:
        if step.id == transcript.failed_step:
            break
        output: dict[str, Any] = {"type": step.type, "id": step.id}
        if step.type == "agent.send_message":
            exchange = next(exchanges, None)
            if exchange is None or exchange.reply is None:
                break
            latest[step.session] = exchange
            output["response"] = exchange.reply.response
        elif step.type == "agent.get_state":
            last = latest.get(step.session)
            execution = _execution(last, transcript, action_details)
            if for_references:
                execution |= unseen_keys(transcript, [last] if last else [])
            context = {"contextVariables": variables[step.session]}
            output["response"] = {"planner_response": {"lastExecution": execution, "sessionContext": context}}
        output["session_id"] = transcript.sessions.get(step.session)
        outputs.append(output)
    return outputs


def unseen_keys(transcript: Transcript, exchanges: list[Exchange]) -> dict[str, Unseen]:
    """What to lay over either shape, so that a reference to what was not observed in these exchanges finds out."""
    replies = [exchange.reply for exchange in exchanges if exchange.reply]
    unseen = [Unseen(what, reason) for reply in replies for what, reason in reply.unobserved.items()]
    missed = [
        Unseen(what, reply.incomplete, missed=True)
        for reply in replies
        if reply.incomplete
        for what in get_args(Observable)
    ]
    unseen += [*missed, *(Unseen(what, reason) for what, reason in transcript.unobservable.items())]
    return {key: each for each in unseen for key in _KEYS[each.what]} | ({"usage": missed[0]} if missed else {})


def calls_of_all(exchanges: list[Exchange]) -> dict[str, Any]:
    """The two keys of `generatedData` that list calls, for a whole conversation."""
    actions = [action for exchange in exchanges if exchange.reply for action in exchange.reply.actions]
    names = [action.name for action in actions]
    return {"actionsSequence": names, "invokedActions": _invoked_actions(actions, reported_only=True)}


def _execution(exchange: Exchange | None, transcript: Transcript, action_details: bool) -> dict[str, Any]:
    if exchange is None or exchange.reply is None:
        return {}
    reply = exchange.reply
    execution: dict[str, Any] = {"topic": reply.topic} if reply.topic else {}
    if "actions" not in transcript.unobservable | reply.unobserved:
        names = [action.name for action in reply.actions]
        execution |= {
            "invokedActions": _invoked_actions(reply.actions, reported_only=True) if action_details else names,
            "actionsSequence": names,
        }
    return execution | {
        "latency": NOT_MEASURED if transcript.recorded else round(reply.latency_ms, 1),
        "userUtterance": exchange.utterance,
        "agentResponse": reply.response,
    }


def _invoked_actions(actions: list[Action], *, reported_only: bool) -> list[list[dict[str, Any]]]:
    """A reference must not find a null where the agent reported nothing: `not_contains` would pass on it."""
    calls = []
    for action in actions:
        function = {"name": action.name, "input": action.input, "output": action.output}
        if reported_only:
            function = {key: value for key, value in function.items() if value is not None}
        source = None if action.source == "reply" else action.source
        details = {
            "executionLatency": action.latency_ms,
            "error": action.error,
            "source": source,
            "agent": action.agent,
        }
        calls.append({"function": function} | {key: value for key, value in details.items() if value is not None})
    return [calls] if calls else []
