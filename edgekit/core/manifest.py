"""What travels with every checkpoint, ONNX file and engine."""

import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveInt, field_validator, model_serializer

from edgekit.core.errors import EdgekitError, reading
from edgekit.core.limits import MAX_CLASSES, MAX_PIXELS

FORMAT = 1
ONNX_KEY = "edgekit"
# The family of detectors that other tools have exported, and the key of their manifests. It is another key, because
# such a graph does not take and return what edgekit's own do.
FOREIGN, FOREIGN_KEY = "foreign", "edgekit-foreign"
BY_IMAGE, BY_SIMILARITY = "image", "auto"

Precision = Literal["fp32", "fp16", "int8"]
Shift = tuple[float, float]  # Pixels to the right and down.
Share = Annotated[float, Field(ge=0, le=1)]
Factor = Annotated[int, Field(ge=1, le=1024)]
Side = Annotated[int, Field(ge=1, le=MAX_PIXELS)]
NO_SHIFT = (0.0, 0.0)
R = TypeVar("R", bound="Record")
V = TypeVar("V", bound="Versioned")


class Record(BaseModel):
    """Settings that are checked when made and do not change afterwards."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls: type[R], **fields: Any) -> R:
        """Make one from a user's values, with a plain error for a bad one."""
        with reading("bad option"):
            return cls(**fields)


class Versioned(Record):
    """A record that is saved, and that every later release must open."""

    format: int = FORMAT

    @classmethod
    def parse(cls: type[V], text: str, source: object) -> V:
        with reading(f"{source}: damaged manifest"):
            fields = json.loads(text)
            if fields["format"] > FORMAT:
                raise EdgekitError(
                    f"{source} has format {fields['format']} and this edgekit reads up to {FORMAT}; upgrade it"
                )
            return cls.model_validate(fields)


class Architecture(Record):
    name: str
    family: str
    spec: dict[str, Any]  # In full, so that a checkpoint outlives changes to the size tables.
    widths: dict[str, tuple[PositiveInt, PositiveInt]] = {}  # Channels in and out of each pruned layer.
    floats: tuple[str, ...] = ()  # The layers of an INT8 model that are too sensitive to be rounded.


class StoredRegion(Record):
    """Where the board lies in one good picture. Both are image files in base64, at the model's scale."""

    picture: str
    mask: str
    follows: bool  # Whether the board is looked for in each picture, or the region stays in one place.


class Preprocessing(Record):
    channels: Literal[1, 3]
    golden: bool
    aligns: bool = False  # Whether a golden board is to be aligned and relit, or comes ready.
    scale: Factor = 1  # What each side of a training image was divided by.
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None  # The camera's, if it saves 16-bit files.
    multiple: Factor  # Of the input's height and width.
    usual_size: tuple[Side, Side]  # Width and height of the training images, after that.
    largest_size: tuple[Side, Side]
    references: tuple[str, ...] = ()  # Golden boards that the model brings with it: image files, in base64.
    region: StoredRegion | None = None

    @property
    def planes(self) -> int:
        """The channels of the network's input: the image's, then its golden board's."""
        return self.channels * (1 + (self.golden or bool(self.references)))


class Symmetry(Record):
    """The changes of view under which a label still holds."""

    mirror: bool = True
    turn: bool = True


class PictureRange(Record):
    """What the pictures were like that a model is known to judge."""

    lowest: dict[str, float]  # Of each figure in `picture_stats.Levels`.
    highest: dict[str, float]
    textures: str = Field(pattern="^[0-9a-f]{1024}$")  # A bit for each kind of texture that they showed, in hex.
    unfamiliar: Share  # The most of one picture that no other picture's textures explained.
    boards: PositiveInt  # How many different ones they showed.
    light: float = Field(ge=1)  # The factor by which training has prepared the model for more or less light.


class GoodBoardFigures(Record):
    """How a model did on the good boards that its thresholds were fitted on."""

    stopped: Share
    score: Share | None  # The mean highest score of those that passed.


class FirstLook(Record):
    """A tiny network that chooses the places on which the model itself is run."""

    scout: str  # An ONNX file, in base64.
    threshold: Share


class StepDetails(Record):
    """How one command made a model. Only the fields that apply to the command are set, and only those are saved."""

    model_config = ConfigDict(extra="ignore")  # A model can be used without understanding its history.

    seed: int | None = None
    crop: int | None = None  # The side of a training crop, in pixels.
    batch: int | None = None
    steps: int | None = None
    seconds: float | None = None
    device: str | None = None
    bfloat16: bool | None = None
    processes: int | None = None
    teacher: str | None = None
    recipe: dict[str, JsonValue] | None = None
    few_shot: dict[str, int] | None = None  # The classes that were added from a few boxes, and from how many.
    speedup: float | None = None  # Reached by pruning.
    measure: str | None = None  # The runtime in which that was timed, or "FLOPs".
    flops_speedup: float | None = None
    retrained: bool | None = None  # Whether the pruned model was retrained, and not only fine-tuned.
    qat: bool | None = None
    floats: tuple[str, ...] | None = None  # The layers that calibration left in float.
    trained_on: int | None = None  # The number of good pictures that an anomaly model learned from.
    held_out: tuple[float, ...] | None = None  # Its highest score on each held-out picture.
    caught: float | None = None  # The share of the blemishes painted on those that it found.

    @field_validator("held_out", mode="before")
    @classmethod
    def _drop_file_names(cls, scores: object) -> object:
        """Earlier manifests hold the scores by file name, which a shared model should not give away."""
        return tuple(scores.values()) if isinstance(scores, dict) else scores

    @model_serializer
    def _fields_that_apply(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}

    def __or__(self, other: "StepDetails") -> "StepDetails":
        return self.model_copy(update=other.model_dump())


class Step(Record):
    """One command in a model's lineage."""

    command: str
    data: str  # Fingerprint of the training images and labels.
    details: StepDetails = StepDetails()


class Manifest(Versioned):
    architecture: Architecture
    classes: tuple[str, ...] = Field(min_length=1, max_length=MAX_CLASSES)
    preprocessing: Preprocessing
    symmetry: Symmetry = Symmetry()
    label_shift: Shift = NO_SHIFT  # Of the training labels from their objects. The model adds it to its boxes.
    precision: Precision = "fp32"
    thresholds: dict[str, Share] = {}
    fail_score: Share = 0.5  # A board whose findings all score less is for review.
    anomaly: bool = False  # Whether its boxes are the cells of a heat map, to be joined and not suppressed.
    first_look: FirstLook | None = None
    escape_bound: Share | None = None  # What those thresholds promise.
    not_learned: str | None = None  # Why the model is taken not to have learned. It then gives no PASS.
    pictures: PictureRange | None = None
    on_good_boards: GoodBoardFigures | None = None
    trained_on: tuple[str, ...] | None = None  # A short hash of each training image's pixels.
    group: str = BY_IMAGE  # What was kept together when validation images were held out.
    params: int = 0
    weights_sha256: str = ""
    lineage: tuple[Step, ...] = ()

    @property
    def is_foreign(self) -> bool:
        return self.architecture.family == FOREIGN

    @property
    def few_shot(self) -> dict[str, int]:
        """The classes that the model, or its teacher, gained from a few boxes, with the number of those boxes."""
        return {name: count for step in self.lineage for name, count in (step.details.few_shot or {}).items()}

    @property
    def training_seconds(self) -> float | None:
        """How long the last command trained the model, if it did."""
        return self.lineage[-1].details.seconds if self.lineage else None

    def at(self, precision: Precision) -> "Manifest":
        """Other arithmetic gives other scores, for which nothing was promised."""
        return self if precision == self.precision else self.changed(precision=precision, escape_bound=None)

    def for_other_runtime(self, precision: Precision) -> "Manifest":
        """TensorRT and NCNN give slightly other scores, and look at the whole picture."""
        return self.changed(precision=precision, escape_bound=None, first_look=None)

    def changed(self, **fields: Any) -> "Manifest":
        return self.model_copy(update=fields)
