"""XML files. Expat itself refuses entities that expand without bound, and reads no others from outside."""

from pathlib import Path
from xml.etree import ElementTree

from edgekit.core.errors import reading
from edgekit.core.files import open_bytes
from edgekit.core.limits import MAX_TEXT_BYTES

XML_FAULTS = (ElementTree.ParseError, LookupError)  # The second for an unknown encoding.


def read_xml(path: Path) -> ElementTree.Element:
    with reading(path, *XML_FAULTS), open_bytes(path, MAX_TEXT_BYTES) as file:
        return ElementTree.parse(file).getroot()
