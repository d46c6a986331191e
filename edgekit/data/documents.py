"""Parsing the JSON, XML and YAML files that labels come in."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.files import open_bytes
from edgekit.core.limits import MAX_TEXT_BYTES

SUFFIXES = (".json", ".xml", ".yaml", ".yml")
DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
LABEL_KEYS = re.compile(
    rb'"(annotations?|categories|file_name|imagePath|original_width|shapes)"|<annotation|^\W*names\W*:', re.MULTILINE
)


def read_document(path: Path) -> Any:
    """Return the values of a JSON or YAML file, or the root element of an XML file."""
    content = _content(path)
    try:
        # An unknown encoding raises LookupError.
        with reading(path, ElementTree.ParseError, LookupError, yaml.YAMLError):
            return _parse(content, path.suffix.lower())
    except EdgekitError as error:
        raise EdgekitError(f"{error}. Correct the file and save it as UTF-8, or export the labels again.") from error


def mentions_labels(path: Path) -> bool:
    """Whether a file that cannot be parsed holds a key that label files use."""
    return bool(LABEL_KEYS.search(_content(path)))


def _content(path: Path) -> bytes:
    with reading(path), open_bytes(path, MAX_TEXT_BYTES) as file:
        return file.read()


def _parse(content: bytes, suffix: str) -> Any:
    if suffix == ".json":
        return json.loads(content)
    if suffix == ".xml":
        # Expat refuses external and endlessly expanding entities, but cannot decode GB2312 or Shift JIS.
        declared = DECLARED_ENCODING.match(content)
        return ElementTree.fromstring(content.decode(declared[1].decode()) if declared else content)
    # BaseLoader keeps every value as text, so that classes called "no" or "0402" keep their names.
    return yaml.load(content, yaml.BaseLoader)
