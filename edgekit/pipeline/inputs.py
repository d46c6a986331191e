"""The models that a command starts from."""

from pathlib import Path

from edgekit.checkpoint import Checkpoint, CheckpointTeacher
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.manifest import Manifest
from edgekit.data import DataLike, Dataset, open_dataset
from edgekit.data.formats import NoLabels
from edgekit.distill.teacher import Teacher
from edgekit.foreign.settle import settled
from edgekit.loading import load, runtime_for
from edgekit.pipeline.onnx_teacher import OnnxTeacher
from edgekit.pipeline.preprocessing import choose_preprocessing
from edgekit.pipeline.pseudo_labels import labelled_by


def load_input(path: PathLike, *outputs: Path) -> Checkpoint:
    checkpoint = Checkpoint.load_detector(path)
    if Path(path).resolve() in [place.resolve() for place in outputs]:
        raise _would_be_replaced(path)
    return checkpoint


def load_onnx_teacher(
    file: Path, data: DataLike, out: Path, bit_depth: int | None, student: Manifest | None = None
) -> tuple[OnnxTeacher, Dataset]:
    """Return an exported model as a teacher, and the data, which the teacher labels if it has no labels at all."""
    if out.resolve() in file.resolve().parents:
        raise _would_be_replaced(file)
    predictor = load(file, runtime=runtime_for(file, "onnxruntime"), bit_depth=bit_depth)
    if predictor.manifest.anomaly:
        raise EdgekitError(f"{file} is an anomaly model, which cannot teach a detector")
    try:
        dataset = open_dataset(data)
    except NoLabels:
        if isinstance(data, Dataset) or not Path(data).is_dir():
            raise
        dataset = labelled_by(predictor, Path(data), file)
    dataset.split("train")  # Raises an error if there is nothing to train on.
    predictor = settled(predictor, dataset)
    preprocessing = predictor.manifest.preprocessing
    if predictor.manifest.is_foreign:
        keep = student.preprocessing if student else None
        preprocessing = choose_preprocessing(dataset, keep=keep, bit_depth=bit_depth)
    return OnnxTeacher(file, predictor, dataset, preprocessing), dataset


def load_student(path: PathLike, teacher: PathLike | None, data: DataLike, out: Path) -> tuple[Checkpoint, Teacher]:
    """Return a student to prune or quantize, and its teacher, which by default is the student as it is now."""
    student = load_input(path, out)
    if not student.is_student:
        raise EdgekitError(
            f"{path} is a teacher, and only students can be pruned or quantized. Make one with edgekit distill"
        )
    if student.manifest.precision == "int8":
        raise EdgekitError(f"{path} is INT8 already. Start from the checkpoint that it was quantized from")
    tutor: Teacher
    if teacher and Path(teacher).is_file():
        tutor, _ = load_onnx_teacher(Path(teacher), open_dataset(data), out, None, student.manifest)
    else:
        tutor = CheckpointTeacher(load_input(teacher, out) if teacher else student)
    if (theirs := _interface(tutor.manifest)) != (ours := _interface(student.manifest)):
        raise EdgekitError(f"the teacher does not suit the student: {teacher} takes {theirs}, but {path} takes {ours}")
    return student, tutor


def _would_be_replaced(path: PathLike) -> EdgekitError:
    return EdgekitError(f"{path} is an input of this command and must not be replaced. Choose another --out")


def _interface(manifest: Manifest) -> str:
    wanted = manifest.preprocessing
    parts = ["grey images" if wanted.channels == 1 else "colour images"]
    if wanted.golden:
        parts.append("and golden boards that it aligns" if wanted.aligns else "and aligned golden boards")
    if wanted.scale > 1:
        parts.append(f"at 1/{wanted.scale} of their size")
    return f"{' '.join(parts)} with the classes {', '.join(manifest.classes)}"
