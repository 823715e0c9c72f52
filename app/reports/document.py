"""The results JSON. It loads back as `RunResults`, so a saved one serves as a baseline."""

from typing import Literal

from pydantic import ConfigDict, computed_field

from app.engine.results import CaseResult
from app.evaluators.verdicts import CheckResult
from app.reports.analysis import Analysis, analyse
from app.reports.checks import is_error
from app.reports.overrules import apply_overrules
from app.reports.run import Overrule, RunResults


class ReportedCheck(CheckResult):
    """A check, with the fields that readers of Testing Center's results look for."""

    model_config = ConfigDict(from_attributes=True)

    overrule: Overrule | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Literal["PASS", "FAILURE"] | None:
        if self.verdict == "passed":
            return "PASS"
        return "FAILURE" if self.verdict == "failed" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["COMPLETED", "ERROR"]:
        return "ERROR" if is_error(self) else "COMPLETED"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metric_label(self) -> str:
        return self.label or self.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def error_message(self) -> str | None:
        return self.reason if self.verdict == "failed" or is_error(self) else None


class ReportedCase(CaseResult):
    model_config = ConfigDict(from_attributes=True)

    test_results: list[ReportedCheck]  # type: ignore[assignment]


class ResultsDocument(RunResults):
    test_cases: list[ReportedCase]  # type: ignore[assignment]
    analysis: Analysis


def results_document(results: RunResults) -> ResultsDocument:
    results = apply_overrules(results)
    return ResultsDocument.model_validate(dict(results) | {"analysis": analyse(results)})
