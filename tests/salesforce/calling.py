"""The requests that Salesforce's clients make."""

import base64
import io
import zipfile
from xml.etree import ElementTree

from tests.salesforce.files import types_xml, zipped

DATA = "//services/data/v66.0"
SOAP = "//services/Soap/m/66.0"
CENTER_RUNS = f"{DATA}/einstein/ai-evaluations/runs"
STUDIO_RUNS = f"{DATA}/einstein/ai-testing/runs"
EVALUATION = "/einstein/evaluation/v1/tests"


class Fault(Exception):
    pass


def envelope(key, operation):
    metadata = 'xmlns="http://soap.sforce.com/2006/04/metadata"'
    return (
        '<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/">'
        f"<soapenv:Header {metadata}><SessionHeader><sessionId>{key or ''}</sessionId></SessionHeader></soapenv:Header>"
        f"<soapenv:Body {metadata}>{operation}</soapenv:Body></soapenv:Envelope>"
    )


async def post_envelope(api, text):
    """The `result` elements, without namespaces; or raises the fault."""
    answer = await api.with_key(None).call("POST", SOAP, text)
    assert answer.headers["Content-Type"].startswith("text/xml") and "<soapenv:Body><" in answer.text
    root = ElementTree.fromstring(answer.body)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if answer.status != 200:
        assert root.findtext("Body/Fault/faultstring").startswith(root.findtext("Body/Fault/faultcode")[3:])
        raise Fault(root.findtext("Body/Fault/faultstring"))
    return root.findall("Body/*/result")


async def soap(api, operation, content=""):
    return await post_envelope(api, envelope(api.key, f"<{operation}>{content}</{operation}>"))


async def ask_about(api, operation, job_id):
    (result,) = await soap(api, operation, f"<asyncProcessId>{job_id}</asyncProcessId>")
    return result


async def deploy(api, files, dry_run=False):
    archive = base64.b64encode(files if isinstance(files, bytes) else zipped(files)).decode()
    options = f"<DeployOptions><checkOnly>{str(dry_run).lower()}</checkOnly></DeployOptions>"
    (started,) = await soap(api, "deploy", f"<ZipFile>{archive}</ZipFile>{options}")
    return await ask_about(api, "checkDeployStatus", started.findtext("id"))


async def retrieve(api, *components):
    """The result, and the files in its zip."""
    (started,) = await soap(api, "retrieve", f"<request><unpackaged>{types_xml(*components)}</unpackaged></request>")
    result = await ask_about(api, "checkRetrieveStatus", started.findtext("id"))
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(result.findtext("zipFile")))) as archive:
        return result, {name: archive.read(name) for name in archive.namelist()}


async def listed(api, type):
    results = await soap(api, "listMetadata", f"<queries><type>{type}</type></queries>")
    return [result.findtext("fullName") for result in results]


def fields(result, path, *names):
    return [tuple(map(each.findtext, names)) for each in result.iterfind(path)]


async def start(api, spec, runs=CENTER_RUNS):
    await api.put("/v1/definitions/Checks", spec)
    key = "aiEvaluationDefinitionName" if runs == CENTER_RUNS else "testDefinitionName"
    return (await api.post(runs, {key: "Checks"}))["runId"]


async def run(api, spec, runs=CENTER_RUNS):
    run_id = await start(api, spec, runs)
    await api.finish(run_id)
    return await api.get(f"{runs}/{run_id}/results")
