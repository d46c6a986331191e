"""Large detectors that students learn from."""

from edgekit.nn.spec import Spec
from edgekit.teachers import effnetv2_fpn

TEACHERS: dict[str, Spec] = {**effnetv2_fpn.SIZES}
