"""The one place where a newly trained model's manifest is completed, for detectors and anomaly models alike."""

from pathlib import Path

from edgekit.checkpoint import MANIFEST, Checkpoint, read_manifest, write_manifest
from edgekit.core.files import write_atomically
from edgekit.core.manifest import Manifest, PictureRange, Step
from edgekit.export.relabel import with_manifest
from edgekit.inspection.picture_range import NARROW_LIGHT, joined
from edgekit.pipeline.stage import Draft
from edgekit.pipeline.training_set import TrainingSet

# A model is saved before it is scored. If the command stops between the two, the model must not pass boards.
UNCHECKED = "the command that trained it stopped before it was tested"


def complete_manifest(draft: Draft, command: str, data: TrainingSet) -> Checkpoint:
    """Return the draft's checkpoint with a record of how it was made, and from what."""
    manifest = draft.checkpoint.manifest
    manifest = manifest.changed(
        lineage=(*manifest.lineage, Step(command=command, data=data.fingerprint, details=draft.details)),
        symmetry=data.symmetry,
        group=data.group,
        label_shift=draft.training.loader.label_shift if draft.training else manifest.label_shift,
        not_learned=UNCHECKED,
        preprocessing=manifest.preprocessing.model_copy(update={"bit_depth": data.preprocessing.bit_depth}),
        pictures=_pictures(manifest, data),
        trained_on=_trained_on(manifest, data),
    )
    return Checkpoint(draft.checkpoint.model, manifest)


def record_not_learned(model: Path, reason: str | None) -> None:
    """Store whether a model has learned: in a checkpoint, or in an ONNX file and the checkpoint that it lies in."""
    folder = model if model.is_dir() else model.parent
    if not (folder / MANIFEST).exists():
        return  # An exported teacher is the user's own model, and stays as it is.
    manifest = read_manifest(folder)
    if manifest.not_learned != reason:
        if model != folder:
            write_atomically(model, with_manifest(model, not_learned=reason))
        write_manifest(folder, manifest.changed(not_learned=reason))


def _pictures(start: Manifest, data: TrainingSet) -> PictureRange | None:
    if start.lineage and not start.pictures and data.pictures:  # It is not known what light it was trained for.
        return data.pictures.model_copy(update={"light": NARROW_LIGHT})
    return joined(start.pictures, data.pictures)


def _trained_on(start: Manifest, data: TrainingSet) -> tuple[str, ...] | None:
    """Return None if the model learned from other images earlier and does not know which."""
    if start.trained_on is None and any(step.data != data.fingerprint for step in start.lineage):
        return None
    return tuple(sorted(data.image_hashes.union(start.trained_on or ())))
