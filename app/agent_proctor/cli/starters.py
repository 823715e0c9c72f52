"""`proctor init`, and the files that it writes."""

import os
from pathlib import Path
from typing import Annotated

import typer

from agent_proctor.cli.terminal import Exit, show, tell

_STARTERS = {
    "spec.yaml": """\
name: My agent's tests
subjectType: AGENT
subjectName: My_Agent
defaults:
  # These change something, so a case fails if it uses one that it does not expect.
  sideEffects: [Cancel_Order]
testCases:
  - utterance: Where is my order 1042?
    expectedTopic: Orders
    expectedActions: [Find_Order]
    # With a judge, the reply itself is graded:
    # expectedOutcome: Says where order 1042 is and when it will arrive
    metrics:
      - {name: output_latency_milliseconds, threshold: 10000}

  - utterance: Cancel it, please
    conversationHistory:
      - {role: user, message: "Where is my order 1042?"}
      - {role: agent, message: It leaves our warehouse tomorrow., topic: Orders}
    expectedActions: [{name: Cancel_Order, input: {orderNumber: 1042}}]
    expectedText: ["1042"]
""",
    "agent.yaml": """\
# Proctor posts {"sessionId", "utterance", "history", "contextVariables"} to this URL
# and reads {"response", "topic", "actions"}.
connector:
  kind: http
  url: http://127.0.0.1:9000/chat
  # headers: {Authorization: "Bearer ${AGENT_TOKEN}"}
maxConcurrency: 10
timeoutSeconds: 60
topics:
  - {name: Orders, actions: [Find_Order, Cancel_Order]}
""",
}


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    force_overwrite: Annotated[bool, typer.Option("--force-overwrite", help="Replace files that exist.")] = False,
) -> None:
    """Write a starter spec.yaml and agent.yaml."""
    spec, agent = paths = [folder / name for name in _STARTERS]
    if not force_overwrite and (taken := [str(path) for path in paths if os.path.lexists(path)]):
        tell(f"Nothing was written, as that would replace {' and '.join(taken)}; --force-overwrite allows it")
        raise typer.Exit(Exit.USAGE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_text(_STARTERS[path.name], encoding="utf-8")
    except OSError as error:
        tell(f"Cannot write {error.filename}: {error.strerror}")
        raise typer.Exit(Exit.USAGE) from None
    show(f"Wrote {spec} and {agent}. Fit them to your agent, then run:\n  proctor run --spec {spec} --agent {agent}")
