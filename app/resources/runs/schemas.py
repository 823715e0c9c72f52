from typing import Self

from pydantic import Field, JsonValue, model_validator

from app.kit.limits import MAX_BATCH_SIZE, MAX_REPEATS
from app.kit.models import Input, Model
from app.kit.settings import JudgeKind
from app.reports.run import RunKind, RunStatus, RunVerdict
from app.specs.agents import AgentConfig


class RunOptions(Input):
    batch_size: int = Field(MAX_BATCH_SIZE, ge=1, le=MAX_BATCH_SIZE)
    concurrency: int | None = Field(
        None, ge=1, description="Cases at once, up to the agent's `maxConcurrency`. 1 runs them in file order"
    )
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    judge: JudgeKind | None = None
    judge_cache: bool = Field(True, description="Answer a request that the judge has seen before from the cache")
    allow_skipped: bool = Field(False, description="Let the run pass though some checks are unsupported")
    tags: list[str] = Field([], description="Run only the cases that have one of these tags")


class RunCreate(RunOptions):
    definition: str | None = Field(None, description="A stored definition's name")
    revision: int | None = Field(None, ge=1, lt=2**31)
    spec: dict[str, JsonValue] | str | None = Field(
        None, description="The definition itself, as JSON or as a file's text. It is stored only with the run"
    )
    agent: str | AgentConfig | None = Field(
        None, description="In place of the definition's subject: an agent's name or, for an admin, its configuration"
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.definition is None) == (self.spec is None):
            raise ValueError("give either `definition` or `spec`")
        if self.revision is not None and self.definition is None:
            raise ValueError("`revision` goes with `definition`")
        return self


class EvalCreate(RunOptions):
    agent: str | None = Field(None, description="In place of the agent that the file names")
    normalize: bool = True


class Started(Model):
    run_id: str
    status: RunStatus
    warnings: list[str] = []
    corrections: list[str] = Field([], description="What the normalizer changed in a run-eval payload")


class RunFilter(Model):
    definition: str | None = None
    agent: str | None = None
    kind: RunKind | None = None
    status: RunStatus | None = None
    verdict: RunVerdict | None = None
    cycle_id: str | None = None
