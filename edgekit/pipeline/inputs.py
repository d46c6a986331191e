"""The models that a command starts from."""

from pathlib import Path

from edgekit.checkpoint import Checkpoint, CheckpointTeacher
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.manifest import Manifest
from edgekit.distill.teacher import Teacher


def load_input(path: PathLike, out: Path) -> Checkpoint:
    checkpoint = Checkpoint.load_detector(path)
    if Path(path).resolve() == out.resolve():
        raise EdgekitError(f"{path} is an input of this command and must not be replaced. Choose another --out")
    return checkpoint


def load_student(path: PathLike, teacher: PathLike | None, out: Path) -> tuple[Checkpoint, Teacher]:
    """Return a student to prune or quantize, and its teacher, which by default is the student as it is now."""
    student = load_input(path, out)
    if not student.is_student:
        raise EdgekitError(
            f"{path} is a teacher, and only students can be pruned or quantized. Make one with edgekit distill"
        )
    if student.manifest.precision == "int8":
        raise EdgekitError(f"{path} is INT8 already. Start from the checkpoint that it was quantized from")
    tutor = load_input(teacher, out) if teacher else student
    if (theirs := _interface(tutor.manifest)) != (ours := _interface(student.manifest)):
        raise EdgekitError(f"the teacher does not suit the student: {teacher} takes {theirs}, but {path} takes {ours}")
    return student, CheckpointTeacher(tutor)


def _interface(manifest: Manifest) -> str:
    wanted = manifest.preprocessing
    parts = ["grey images" if wanted.channels == 1 else "colour images"]
    if wanted.golden:
        parts.append("and golden boards that it aligns" if wanted.aligns else "and aligned golden boards")
    if wanted.scale > 1:
        parts.append(f"at 1/{wanted.scale} of their size")
    return f"{' '.join(parts)} with the classes {', '.join(manifest.classes)}"
