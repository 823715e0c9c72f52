"""`sf project deploy`, `retrieve` and `delete`, unmodified."""

import json
import shutil

import pytest

from tests.salesforce.files import AWKWARD, CENTER, STUDIO, definition_xml, path_of
from tests.support.scripted_agent import suite

pytestmark = pytest.mark.sf


@pytest.fixture(autouse=True)
def _empty_project(sf):
    shutil.rmtree(sf.sources)
    sf.sources.mkdir()


def source(sf, name, type=CENTER):
    return sf.sources / f"{path_of(name, type)}-meta.xml"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def stored(proctor):
    return {each["name"] for each in json.loads(proctor.call("GET", "/v1/definitions"))["items"]}


def states(result):
    return {file["fullName"]: file["state"] for file in result["files"]}


def test_deploy_retrieve_and_delete(sf, proctor):
    files = {source(sf, "One"): definition_xml(AWKWARD), source(sf, "Two", STUDIO): definition_xml(type=STUDIO)}
    for path, text in files.items():
        write(path, text)
    assert states(sf.json("project deploy start --dry-run")) == {"One": "Created", "Two": "Created"}
    assert not {"One", "Two"} & stored(proctor)
    assert "Created" in sf("project deploy start")

    for path in files:
        path.unlink()
    sf(f"project retrieve start --metadata {CENTER}:One --metadata {STUDIO}")
    assert {path: path.read_text() for path in files} == files

    sf(f"project delete source --metadata {CENTER}:One --no-prompt")
    assert {"One", "Two"} & stored(proctor) == {"Two"}
    assert not source(sf, "One").exists()


@pytest.mark.parametrize("rest", ["false", "true"], ids=["SOAP", "REST"])
def test_one_bad_file_fails_the_deploy_with_its_line(sf, proctor, rest):
    write(source(sf, "Good"), definition_xml())
    write(source(sf, "Bad"), definition_xml(check="topic_match"))
    (file,) = sf.json("project deploy start", code=1, SF_ORG_METADATA_REST_DEPLOY=rest)["files"]
    assert (file["fullName"], file["state"]) == ("Bad", "Failed")
    assert file["error"].startswith("line 9: ") and int(file["lineNumber"]) == 9
    assert not {"Good", "Bad"} & stored(proctor)


def test_a_metadata_folder_deploys_over_rest(sf, proctor):
    write(source(sf, "Rest"), definition_xml())
    sf("project convert source --output-dir converted")
    sf("project deploy start --metadata-dir converted --dry-run", SF_ORG_METADATA_REST_DEPLOY="true")
    assert "Rest" not in stored(proctor)
    sf("project deploy start --metadata-dir converted", SF_ORG_METADATA_REST_DEPLOY="true")
    assert proctor.call("GET", "/v1/definitions/Rest").decode() == definition_xml()


def test_other_metadata_is_refused_by_name(sf):
    write(sf.sources / "classes/Loans.cls", "public class Loans {}")
    write(sf.sources / "classes/Loans.cls-meta.xml", "<ApexClass><apiVersion>66.0</apiVersion></ApexClass>")
    (file,) = sf.json("project deploy start", code=1)["files"]
    assert f"Proctor holds only {CENTER} and {STUDIO}, not ApexClass" in file["error"]


def test_yaml_retrieves_as_xml_and_an_unknown_name_is_a_warning(sf, proctor):
    proctor.call("PUT", "/v1/definitions/Uploaded", suite(["Good day"]))
    output = sf(f"project retrieve start --metadata {CENTER}:Uploaded --metadata {CENTER}:Absent")
    assert "<utterance>Good day</utterance>" in source(sf, "Uploaded").read_text()
    assert "'Absent' cannot be found" in output
