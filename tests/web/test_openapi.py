import json
from pathlib import Path

from openapi_spec_validator import validate

from tests.support.openapi import openapi_text

SAVED = (Path(__file__).parents[2] / "openapi/openapi.json").read_text()
DOCUMENT = json.loads(SAVED)
OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
}


def test_the_saved_document_is_current():
    current = openapi_text() == SAVED
    assert current, "Run `make generated`"


def test_it_is_valid():
    validate(DOCUMENT)


def test_errors_are_described_as_problem_documents_only():
    problem = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/ProblemDocument"}}}
    for name, operation in OPERATIONS.items():
        errors = {status: each.get("content") for status, each in operation["responses"].items() if status[0] in "45"}
        assert errors == ({} if name == "GET /healthz" else {"4XX": problem, "503": problem}), name
    assert "HTTPValidationError" not in DOCUMENT["components"]["schemas"]
