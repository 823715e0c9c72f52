"""Flags that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from app.kit.limits import MAX_BATCH_SIZE, MAX_REPEATS


class ResultFormat(StrEnum):
    human = "human"
    json = "json"
    junit = "junit"
    tap = "tap"
    csv = "csv"
    eval = "eval"


class JudgeChoice(StrEnum):
    llm = "llm"
    local = "local"
    none = "none"


Server = Annotated[
    str | None,
    Option(
        "--server",
        "--target-org",
        "-o",
        metavar="URL",
        help="A server's URL, or an alias from `login`. Without one, or PROCTOR_SERVER, the command runs embedded.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
JobId = Annotated[str | None, Option("--job-id", "-i", metavar="ID", help="The run's id.")]
MostRecent = Annotated[bool, Option("--use-most-recent", "-r", help="The run that was last started from here.")]

AgentFlag = Annotated[
    str | None, Option("--agent", metavar="FILE_OR_NAME", help="An agent file, or a registered agent's name.")
]
AgentUrl = Annotated[str | None, Option(metavar="URL", help="An agent that speaks the default HTTP exchange.")]
BatchSize = Annotated[int, Option(min=1, max=MAX_BATCH_SIZE, help="Cases in each batch.")]
Concurrency = Annotated[int | None, Option(min=1, max=10_000, help="Cases at once; 1 runs them in file order.")]
Repeats = Annotated[int, Option(min=1, max=MAX_REPEATS, help="Run each case this many times, in fresh sessions.")]
Judge = Annotated[JudgeChoice | None, Option(case_sensitive=False, help="`none` skips the judged checks.")]
NoJudgeCache = Annotated[bool, Option("--no-judge-cache", help="Ask the judge even what it has answered before.")]
AllowSkipped = Annotated[bool, Option("--allow-skipped", help="Pass though some checks are unsupported.")]

Wait = Annotated[float | None, Option("--wait", "-w", min=0, metavar="MINUTES", help="Stop waiting after this long.")]
Format = Annotated[ResultFormat | None, Option("--result-format", case_sensitive=False, help="The default is human.")]
OutputDir = Annotated[Path | None, Option("--output-dir", "-d", help="Write the report to a file in this folder.")]
Verbose = Annotated[bool, Option("--verbose", help="Show what the agent did in each case.")]
Baseline = Annotated[
    str | None,
    Option(metavar="RUN", help="A job id, `last` or a results file. Exit 1 only on a regression beyond noise."),
]
MinPassRate = Annotated[
    float | None, Option(min=0, max=1, metavar="RATE", help="Exit 1 only if the pass rate is lower, such as 0.9.")
]
MinCasePassRate = Annotated[
    float | None, Option(min=0, max=1, metavar="RATE", help="Exit 1 only if some case passes less often.")
]
