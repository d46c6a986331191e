"""Building a model by name, and saving and loading it: safetensors weights beside a JSON manifest."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError

from edgekit.anomaly import ANOMALY_MODELS
from edgekit.compress.int8 import add_quantizers, keep_in_float
from edgekit.compress.widths import set_widths
from edgekit.core.errors import EdgekitError, reading, unknown
from edgekit.core.files import PathLike, read_bytes, read_text, sha256, write_atomically
from edgekit.core.limits import MAX_PARAMETERS, MAX_TENSORS
from edgekit.core.manifest import Architecture, Manifest, Preprocessing
from edgekit.nn.detector import Decoded, Detector, Knowledge, count_parameters
from edgekit.nn.runner import TorchRunner
from edgekit.nn.spec import Spec
from edgekit.runtime.predictor import Predictor
from edgekit.students import STUDENTS
from edgekit.students.scout import Scout
from edgekit.teachers import TEACHERS
from edgekit.train.device import best_device, limit_threads
from edgekit.train.state import serialise

MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
BUILDING_FAULTS = (RuntimeError, AttributeError, AssertionError, ArithmeticError, LookupError, SafetensorError)
MODELS = TEACHERS | STUDENTS
FAMILIES = {spec.family: type(spec) for spec in (MODELS | ANOMALY_MODELS).values()} | {Scout.family: Scout}


def spec_named(name: str, kind: str = "model") -> Spec:
    table = {"model": MODELS, "teacher": TEACHERS, "student": STUDENTS, "method": ANOMALY_MODELS}[kind]
    if name not in table:
        raise unknown(kind, name, table)
    return table[name]


def read_manifest(folder: Path) -> Manifest:
    return Manifest.parse(read_text(folder / MANIFEST), folder / MANIFEST)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")


@dataclass(frozen=True)
class Checkpoint:
    model: Detector
    manifest: Manifest

    @property
    def spec(self) -> Spec:
        return _spec(self.manifest)

    @property
    def is_student(self) -> bool:
        return self.manifest.architecture.family in {Scout.family, *(spec.family for spec in STUDENTS.values())}

    @property
    def is_trained(self) -> bool:
        return bool(self.manifest.weights_sha256)

    def with_architecture(self, **fields: object) -> "Checkpoint":
        architecture = self.manifest.architecture.model_copy(update=fields)
        return Checkpoint(self.model, self.manifest.changed(architecture=architecture))

    def copy(self) -> "Checkpoint":
        return Checkpoint(copy.deepcopy(self.model), self.manifest)

    def blank_input(self, side: int | None = None) -> torch.Tensor:
        """Return pixels to trace the network with: two images, since batch statistics need more than one."""
        side = side or self.model.multiple
        return torch.zeros(2, side, side, self.manifest.preprocessing.planes, dtype=torch.uint8)

    def network(self) -> Decoded:
        """Return a copy of the model as it is run and exported."""
        return Decoded(copy.deepcopy(self.model), self.manifest.label_shift).eval()

    def predictor(self, threads: int | None = None, *, on_cpu: bool = False) -> Predictor:
        limit_threads()
        device = torch.device("cpu") if on_cpu else best_device()
        return Predictor(TorchRunner(self.network(), device, threads), self.manifest)

    def save(self, folder: Path) -> "Checkpoint":
        """Write the weights and then the manifest, since a folder counts as a checkpoint once it has a manifest."""
        weights = serialise(self.model.state_dict())
        manifest = self.manifest.changed(params=count_parameters(self.model), weights_sha256=sha256(weights))
        write_atomically(folder / WEIGHTS, weights)
        write_manifest(folder, manifest)
        return Checkpoint(self.model, manifest)

    @classmethod
    def fresh(
        cls, name: str, spec: Spec, classes: Sequence[str], preprocessing: Preprocessing, pretrained: bool = False
    ) -> "Checkpoint":
        """Return a model that is yet to be trained."""
        model = spec.build(preprocessing.planes, len(classes), pretrained=pretrained)
        manifest = Manifest(
            architecture=Architecture(name=name, family=spec.family, spec=spec.model_dump(mode="json")),
            classes=tuple(classes),
            preprocessing=preprocessing.model_copy(update={"multiple": model.multiple}),
        )
        return cls(model.eval(), manifest)

    @classmethod
    def load_detector(cls, path: PathLike) -> "Checkpoint":
        checkpoint = cls.load(path)
        if checkpoint.manifest.anomaly:
            raise EdgekitError(f"{path} is an anomaly model, which can be exported and run, but not trained further")
        return checkpoint

    @classmethod
    def load(cls, path: PathLike) -> "Checkpoint":
        folder = Path(path)
        if not (folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.is_dir() else "it is not a folder"
            raise EdgekitError(f"{folder} is not a finished checkpoint: {cause}")
        manifest = read_manifest(folder)
        weights = read_bytes(folder / WEIGHTS)
        if sha256(weights) != manifest.weights_sha256:
            raise EdgekitError(f"{folder / WEIGHTS} is damaged: its hash differs from the one in {MANIFEST}")
        with reading(f"{folder / MANIFEST} does not describe its weights", *BUILDING_FAULTS):
            with torch.random.fork_rng(devices=[]), _size_limit():
                model = _spec(manifest).build(manifest.preprocessing.planes, len(manifest.classes))
                set_widths(model, manifest.architecture.widths)
            if manifest.precision == "int8":
                add_quantizers(model)
                keep_in_float(model, manifest.architecture.floats)
            model.load_state_dict(safetensors.torch.load(weights))
            if model.multiple != manifest.preprocessing.multiple:
                raise ValueError(f"its sides must be multiples of {model.multiple}")
        return cls(model.eval(), manifest)


class CheckpointTeacher:
    """A checkpoint as a `Teacher`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.manifest, self.context, self._checkpoint = checkpoint.manifest, checkpoint.model.context, checkpoint
        self.frozen = checkpoint.model.frozen

    def knowledge(self, pixels: torch.Tensor, *tokens: torch.Tensor) -> Knowledge:
        return self._model.knowledge(pixels.to(best_device()), *tokens)

    def predictor(self) -> Predictor:
        return self._checkpoint.predictor()

    @cached_property
    def _model(self) -> Detector:
        model = self._checkpoint.copy().model.eval()
        return model.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def _size_limit() -> Iterator[None]:
    """Refuse to build a huge model. The hook sees each parameter before its memory is touched."""
    sizes, thread = [], threading.get_ident()

    def count(_: object, __: str, parameter: torch.Tensor) -> None:
        if threading.get_ident() == thread:
            sizes.append(parameter.numel())
            if len(sizes) > MAX_TENSORS or sum(sizes) > MAX_PARAMETERS:
                raise ValueError(f"it asks for more than {MAX_PARAMETERS:,} parameters or {MAX_TENSORS:,} tensors")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _spec(manifest: Manifest) -> Spec:
    family = manifest.architecture.family
    if family not in FAMILIES:
        raise unknown("model family", family, FAMILIES)
    return FAMILIES[family].model_validate(manifest.architecture.spec)
