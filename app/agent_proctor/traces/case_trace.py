"""The spans of one case: which message each belongs to, whether they are all there, and what they add to it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from agent_proctor.kit.limits import MEGABYTE
from agent_proctor.kit.traceparents import parent_id, session_traceparent
from agent_proctor.model.reply import Reply
from agent_proctor.model.transcript import Exchange
from agent_proctor.traces import tree
from agent_proctor.traces.merging import handed_to, merge_calls
from agent_proctor.traces.spans import MAX_BYTES_PER_CASE, MAX_SPANS_PER_CASE, Span
from agent_proctor.traces.tree import Node

_OVER_LIMIT = (
    f"The case's trace is over the limit of {MAX_SPANS_PER_CASE:,} spans or {MAX_BYTES_PER_CASE // MEGABYTE} MB, "
    "so a part of it was dropped. Export fewer spans, or smaller tool results"
)
_NO_TOPIC = "No span names an agent. Give the agent a name, which its spans then carry as gen_ai.agent.name"
# Pydantic AI has a model return structured output by asking for this tool, which never runs.
_OUTPUT_TOOL = "final_result"
# Frameworks stop an agent for these by raising an error.
_MEANT = re.compile("guardrail|interrupt(?!ed|ion)", re.IGNORECASE)


@dataclass(frozen=True)
class Patience:
    settle_seconds: float
    timeout_seconds: float
    # Where spans are taken, for the reasons that say what to set.
    address: str


@dataclass
class _Message:
    exchange: Exchange
    nodes: list[Node]
    # What is missing from its spans, if anything.
    gap: str | None
    crash: str | None
    last_arrival: float


class CaseTrace:
    """Times are the seconds for which the caller has been watching for spans."""

    def __init__(self, exchanges: Sequence[Exchange], patience: Patience) -> None:
        self._exchanges = [exchange for exchange in exchanges if exchange.traceparent]
        self._patience = patience
        self._spans: dict[str, Span] = {}
        self._arrivals: dict[str, float] = {}
        self._sorted: list[_Message] | None = None
        self.over_limit = False

    def add(self, spans: Iterable[Span], time: float) -> None:
        for span in spans:
            if span.id in self._spans:
                continue
            if len(self._spans) == MAX_SPANS_PER_CASE:
                self.over_limit = True
                return
            self._spans[span.id], self._arrivals[span.id], self._sorted = span, time, None

    def is_over(self, time: float) -> bool:
        """Whether there is no point in waiting any longer."""
        if self.over_limit or time >= self._patience.timeout_seconds:
            return True
        return not any(self._fault(message, time) for message in self._messages())

    def fill_in(self, time: float) -> None:
        """Adds to each reply what its spans show, and why that may not be all."""
        for message in self._messages():
            exchange = message.exchange
            reply = exchange.reply or exchange.partial or Reply(response="")
            _fill(reply, message, self._fault(message, time))
            # What an agent did before it crashed can still fail a prohibition.
            if exchange.reply is None and reply.actions:
                exchange.partial = reply

    def _fault(self, message: _Message, time: float) -> str | None:
        if self.over_limit:
            return _OVER_LIMIT
        if message.gap is None and time - message.last_arrival < self._patience.settle_seconds:
            return (
                f"The agent's spans were still arriving after {self._patience.timeout_seconds:g} s. "
                "Raise traceTimeoutSeconds"
            )
        return message.gap

    def _messages(self) -> list[_Message]:
        if self._sorted is None:
            self._sorted = self._sort_spans() if self._exchanges else []
        return self._sorted

    def _sort_spans(self) -> list[_Message]:
        children = tree.by_parent(self._spans.values())
        parents = [parent_id(exchange.traceparent or "") for exchange in self._exchanges]
        of_sessions = parent_id(session_traceparent(self._exchanges[0].traceparent or ""))
        joined = [list(tree.walk(children.get(parent, []), children)) for parent in (*parents, of_sessions)]
        placed = {node.span.id for nodes in joined for node in nodes}
        loose = [span for span in self._spans.values() if span.id not in placed]
        # A span whose parent is missing may be any message's, so none is whole. Its time says whose it probably is.
        starts = [
            nodes[0].span.start if nodes else _nanoseconds(exchange.start_time)
            for exchange, nodes in zip(self._exchanges, joined, strict=False)
        ]
        strays: list[list[Span]] = [[] for _ in parents]
        for span in sorted(loose, key=lambda span: span.start):
            if span.parent_id not in self._spans:
                strays[max((at for at, start in enumerate(starts) if start <= span.start), default=0)].append(span)
        messages = []
        for exchange, nodes, stray in zip(self._exchanges, joined, strays, strict=False):
            # Before the strays are added, among which a delegate would look like the outermost agent.
            gap, crash = self._gap(exchange, nodes, bool(loose)), _crash(nodes)
            nodes += tree.walk(stray, children)
            last_arrival = max((self._arrivals[node.span.id] for node in nodes), default=0)
            messages.append(_Message(exchange, nodes, gap, crash, last_arrival))
        return messages

    def _gap(self, exchange: Exchange, nodes: Sequence[Node], has_loose_spans: bool) -> str | None:
        waited = f"within {self._patience.timeout_seconds:g} s"
        if has_loose_spans:
            return (
                f"The agent's trace still lacked some spans' parents after {self._patience.timeout_seconds:g} s. "
                f"Have every service, its HTTP server included, export all its spans to {self._patience.address}, "
                "or raise traceTimeoutSeconds"
            )
        if not nodes:
            return (
                f"No span of this message arrived {waited}. Set the agent's OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to "
                f"{self._patience.address}, and instrument its HTTP server so that spans continue the request's "
                "traceparent"
            )
        if exchange.reply is None:
            return None
        spans = [node.span for node in nodes]
        if not any(span.kind in ("agent", "model") or (span.kind == "other" and span.agent) for span in spans):
            return (
                f"Spans arrived {waited}, but none of an agent or a model. Turn on the framework's OpenTelemetry "
                "instrumentation (GenAI conventions or OpenInference)"
            )
        if _lacks_a_tools_span(spans, exchange.reply):
            return (
                f"The model asked for a tool, but no tool's span arrived {waited}. "
                "Instrument the agent's framework, and not only its model's client"
            )
        return None


def _lacks_a_tools_span(spans: Sequence[Span], reply: Reply) -> bool:
    """A call that a model asked for may have run, though neither a span nor the reply shows it."""
    tools = [span for span in spans if span.kind == "tool"]
    seen = {span.name for span in tools} | {action.name for action in reply.actions}
    asked = {request.name for span in spans for request in span.requested if not request.name.startswith(_OUTPUT_TOOL)}
    asked -= {_taken_for_output(spans)}
    # A span that says only that some tool was asked for is met by any.
    missing = set(map(_own_name, asked)) - set(map(_own_name, seen)) - ({""} if seen else set())
    # A hand-off's span does not name the tool that was asked for. It stands for one, unless that has been seen.
    hand_offs = Counter(handed_to(span.name) for span in tools if span.handed_to is not None)
    return len(missing) > (hand_offs - Counter(map(handed_to, seen & asked))).total()


def _taken_for_output(spans: Sequence[Span]) -> str | None:
    """Other frameworks name the output's tool after its schema. No call to the model follows it."""
    last_asked = next((span.requested for span in reversed(spans) if span.kind == "model"), [])
    return last_asked[0].name if len(last_asked) == 1 and any(span.kind == "tool" for span in spans) else None


def _own_name(tool: str) -> str:
    return re.split("__|[./:]", tool.casefold())[-1]


def _crash(nodes: Sequence[Node]) -> str | None:
    """A server may catch its agent's crash and reply as if nothing had happened."""
    outermost = [node.span for node in nodes if node.span.kind == "agent" and node.within is None]
    error = outermost[-1].error if outermost else None
    # It is whole here, as a credential that was cut in two would escape the redaction that follows.
    return f"The agent's span says that it failed: {error}" if error and not _MEANT.search(error) else None


def _fill(reply: Reply, message: _Message, fault: str | None) -> None:
    nodes = message.nodes
    reply.actions = merge_calls(reply.actions, tree.calls(nodes))
    reply.topic = tree.topic(nodes) or reply.topic
    reply.usage = tree.usage(nodes, reply.usage)
    reply.retrieved = list(dict.fromkeys(text for node in nodes for text in node.span.documents))
    reply.broken = message.crash
    if (name := _taken_for_output([node.span for node in nodes])) and not any(
        _own_name(name) == _own_name(action.name) for action in reply.actions
    ):
        reply.unconfirmed_call = name
    reply.incomplete = reply.incomplete or fault or reply.broken
    reply.unobserved = {} if reply.topic or reply.incomplete else {"topic": _NO_TOPIC}


def _nanoseconds(time: datetime | None) -> int:
    return int(time.timestamp() * 1e9) if time else 0
