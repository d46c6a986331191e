"""Small detectors that export to ONNX."""

from edgekit.nn.spec import Spec
from edgekit.students import fast, paper

STUDENTS: dict[str, Spec] = {**fast.SIZES, **paper.SIZES}
