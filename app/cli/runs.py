"""The commands that start runs and read them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from app.cli import options as flags
from app.cli.running import with_client
from app.cli.terminal import Exit, about_file, leave, show, show_json, tell
from app.kit.errors import Invalid
from app.kit.limits import MAX_BATCH_SIZE, MAX_CASES_CEILING

if TYPE_CHECKING:
    from app.cli.client import Client


def run(
    api_name: Annotated[str | None, Option("--api-name", "-n", metavar="NAME", help="A stored definition.")] = None,
    spec: Annotated[
        str | None, Option("--spec", "-s", metavar="FILE", help="A test file; - is standard input.")
    ] = None,
    revision: Annotated[int | None, Option(min=1, help="Of the stored definition; the default is the latest.")] = None,
    agent: flags.AgentFlag = None,
    agent_url: flags.AgentUrl = None,
    tag: Annotated[list[str] | None, Option(metavar="TAG", help="Run only cases with this tag; repeatable.")] = None,
    repeats: flags.Repeats = 1,
    concurrency: flags.Concurrency = None,
    batch_size: flags.BatchSize = MAX_BATCH_SIZE,
    judge: flags.Judge = None,
    no_judge_cache: flags.NoJudgeCache = False,
    allow_skipped: flags.AllowSkipped = False,
    baseline: flags.Baseline = None,
    min_pass_rate: flags.MinPassRate = None,
    min_case_pass_rate: flags.MinCasePassRate = None,
    wait: flags.Wait = None,
    result_format: flags.Format = None,
    output_dir: flags.OutputDir = None,
    verbose: flags.Verbose = False,
    as_json: flags.Json = False,
    server: flags.Server = None,
) -> None:
    """Run a test file or a stored definition, and print the report."""
    from app.cli.baselines import load_baseline
    from app.cli.following import Reporting, announce, follow, resume_command
    from app.cli.inputs import chosen_agent, read_spec
    from app.resources.runs.schemas import RunOptions
    from app.specs.reading import read_definition

    if (api_name and spec) or (revision and not api_name):
        raise Invalid("Give either --spec, or --api-name with an optional --revision")
    subject = chosen_agent(agent, agent_url, concurrency)
    options = RunOptions(
        tags=tag or [], **_options(batch_size, concurrency, repeats, judge, no_judge_cache, allow_skipped)
    )

    async def work(client: "Client") -> Exit:
        if api_name:
            earlier = await load_baseline(client, baseline, definition=api_name, label=None)
            started = await client.start_stored({"definition": api_name, "revision": revision}, subject, options)
        else:
            name, content = read_spec(spec)
            # A server applies its own limit.
            max_cases = MAX_CASES_CEILING if client.server else client.settings.max_cases
            unnamed = subject if subject is None or isinstance(subject, str) else "agent"
            with about_file(name):
                reading = read_definition(content, file_name=name, agent=unnamed, max_cases=max_cases)
            earlier = await load_baseline(client, baseline, definition=None, label=reading.definition.name)
            started = await client.start_spec(reading, subject, options)
        announce(client, started)

        reporting = Reporting(
            wait, result_format, output_dir, as_json, verbose, min_pass_rate, min_case_pass_rate, earlier
        )
        if not (client.server and api_name and reporting == Reporting(as_json=as_json)):
            return await follow(client, started.run_id, reporting)
        if as_json:
            show_json(started.model_dump())
        else:
            show(resume_command(client, started.run_id))
        return Exit.PASSED

    leave(with_client(server, work))


def run_eval(
    spec: Annotated[
        str | None, Option("--spec", "-s", metavar="FILE", help="A JSON payload or a YAML spec; - is standard input.")
    ] = None,
    api_name: Annotated[str | None, Option("--api-name", "-n", metavar="NAME", help="A registered agent.")] = None,
    agent: flags.AgentFlag = None,
    agent_url: flags.AgentUrl = None,
    no_normalize: Annotated[bool, Option("--no-normalize", help="Take the payload exactly as written.")] = False,
    repeats: flags.Repeats = 1,
    concurrency: flags.Concurrency = None,
    batch_size: flags.BatchSize = MAX_BATCH_SIZE,
    judge: flags.Judge = None,
    no_judge_cache: flags.NoJudgeCache = False,
    allow_skipped: flags.AllowSkipped = False,
    wait: flags.Wait = None,
    result_format: flags.Format = None,
    output_dir: flags.OutputDir = None,
    verbose: flags.Verbose = False,
    as_json: flags.Json = False,
    server: flags.Server = None,
) -> None:
    """Run a payload of steps and evaluators, or a spec, and print the report."""
    from app.cli.following import Reporting, announce, follow
    from app.cli.inputs import chosen_agent, read_spec
    from app.resources.runs.schemas import EvalCreate

    subject = chosen_agent(agent, agent_url, concurrency)
    named, given = (subject, None) if subject is None or isinstance(subject, str) else (None, subject)
    options = _options(batch_size, concurrency, repeats, judge, no_judge_cache, allow_skipped)
    request = EvalCreate(agent=api_name or named, normalize=not no_normalize, **options)
    name, content = read_spec(spec)

    async def work(client: "Client") -> Exit:
        with about_file(name):
            started = await client.start_eval(content, request, given)
        announce(client, started)
        reporting = Reporting(wait, result_format, output_dir, as_json, verbose, as_eval=True)
        return await follow(client, started.run_id, reporting)

    leave(with_client(server, work))


def _reader(*, follows: bool, help: str) -> Any:
    """`resume` and `results` differ only in whether they wait when no --wait is given."""

    def command(
        job_id: flags.JobId = None,
        use_most_recent: flags.MostRecent = False,
        baseline: flags.Baseline = None,
        min_pass_rate: flags.MinPassRate = None,
        min_case_pass_rate: flags.MinCasePassRate = None,
        wait: flags.Wait = None,
        result_format: flags.Format = None,
        output_dir: flags.OutputDir = None,
        verbose: flags.Verbose = False,
        as_json: flags.Json = False,
        server: flags.Server = None,
    ) -> None:
        from app.cli.baselines import baseline_of_run
        from app.cli.following import Reporting, chosen_run, follow, report

        async def work(client: "Client") -> Exit:
            run_id = await chosen_run(client, job_id, use_most_recent)
            earlier = await baseline_of_run(client, baseline, run_id)
            reporting = Reporting(
                wait, result_format, output_dir, as_json, verbose, min_pass_rate, min_case_pass_rate, earlier
            )
            return await (follow if follows or wait else report)(client, run_id, reporting)

        leave(with_client(server, work))

    command.__doc__ = help
    return command


resume = _reader(follows=True, help="Wait for a run, continuing it if it was paused, and print the report.")
results = _reader(follows=False, help="Print a run's report as it stands, and exit by its verdict.")


def cancel(
    job_id: flags.JobId = None,
    use_most_recent: flags.MostRecent = False,
    as_json: flags.Json = False,
    server: flags.Server = None,
) -> None:
    """Stop a run. Finished cases keep their results."""
    from app.cli.client import route
    from app.cli.following import chosen_run

    async def work(client: "Client") -> None:
        run_id = await chosen_run(client, job_id, use_most_recent)
        run = (await client.request("POST", route("runs", run_id, "cancel"))).json()
        tell(f"Run {run_id} is cancelled" if run["status"] == "TERMINATED" else f"Run {run_id} had already ended")
        if as_json:
            show_json(run)

    with_client(server, work)


class _ComparisonFormat(StrEnum):
    human = "human"
    json = "json"
    markdown = "markdown"


def compare(
    baseline: Annotated[str, Option(metavar="RUN", help="The earlier run: a job id, `last` or a results file.")],
    current: Annotated[str | None, Argument(metavar="[RUN]", help="The later run: a job id or a results file.")] = None,
    job_id: flags.JobId = None,
    use_most_recent: flags.MostRecent = False,
    result_format: Annotated[_ComparisonFormat, Option(case_sensitive=False)] = _ComparisonFormat.human,
    as_json: flags.Json = False,
    server: flags.Server = None,
) -> None:
    """Show what changed between two runs. Exits 1 on a regression beyond noise."""
    from app.cli.baselines import load_baseline, load_results
    from app.cli.following import chosen_run, exit_for, terminal_width
    from app.reports import comparing
    from app.reports.comparison_formats import render_comparison
    from app.reports.gates import gate

    async def work(client: "Client") -> Exit:
        later = await load_results(client, await chosen_run(client, current or job_id, use_most_recent))
        earlier = await load_baseline(
            client, baseline, definition=later.definition, label=later.name, before=later.run_id
        )
        assert earlier is not None
        comparison = comparing.compare(later, earlier)
        show(render_comparison(comparison, "json" if as_json else result_format.value, width=terminal_width()).text)
        return exit_for(later.run_id, gate(later, comparison=comparison))

    leave(with_client(server, work))


def _options(
    batch_size: int,
    concurrency: int | None,
    repeats: int,
    judge: flags.JudgeChoice | None,
    no_judge_cache: bool,
    allow_skipped: bool,
) -> dict[str, Any]:
    return {
        "batch_size": batch_size,
        "concurrency": concurrency,
        "repeats": repeats,
        "judge": judge and judge.value,
        "judge_cache": not no_judge_cache,
        "allow_skipped": allow_skipped,
    }
