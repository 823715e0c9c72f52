"""Definitions and packages as Salesforce's tools write them."""

import io
import zipfile
from xml.sax.saxutils import escape

CENTER, STUDIO = "AiEvaluationDefinition", "AiTestingDefinition"
# Entities that were typed must stay as they were typed.
AWKWARD = """Tom & Jerry's "café" <b> &amp; &#39; ñ 日本"""


def definition_xml(utterance="Hello", type=CENTER, check="topic_sequence_match"):
    """The comment is on line 2, and the check's name on line 9."""
    tag = "scorer" if type == STUDIO else "expectation"
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<!-- Kept as it is. -->
<{type} xmlns="http://soap.sforce.com/2006/04/metadata">
  <name>Desk checks</name>
  <subjectType>AGENT</subjectType>
  <subjectName>Desk</subjectName>
  <testCase>
    <inputs><utterance>{escape(utterance)}</utterance></inputs>
    <{tag}><name>{check}</name><expectedValue>Echo</expectedValue></{tag}>
  </testCase>
</{type}>
"""


def path_of(name, type=CENTER):
    ending = "a" + type[1:]
    return f"{ending}s/{name}.{ending}"


def types_xml(*components):
    """Each is a name, or a name and a type."""
    pairs = [(each, CENTER) if isinstance(each, str) else each for each in components]
    return "".join(f"<types><members>{name}</members><name>{type}</name></types>" for name, type in pairs)


def manifest(*components):
    return f'<Package xmlns="http://soap.sforce.com/2006/04/metadata">{types_xml(*components)}</Package>'


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return buffer.getvalue()


def package(type=CENTER, **definitions):
    """The files of a deploy of these definitions."""
    files = {path_of(name, type): content for name, content in definitions.items()}
    return {"package.xml": manifest(*((name, type) for name in definitions)), **files}
