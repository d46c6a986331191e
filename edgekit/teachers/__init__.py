"""Large detectors that students learn from."""

from edgekit.nn.spec import Spec
from edgekit.teachers import dinov2, effnetv2_fpn, sm_fsod, sshp_yolo, swin_cascade

TEACHERS: dict[str, Spec] = {
    **effnetv2_fpn.SIZES,
    **dinov2.SIZES,
    **sshp_yolo.SIZES,
    **sm_fsod.SIZES,
    **swin_cascade.SIZES,
}
