"""What the commands that train one stage have in common."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgekit.checkpoint import Checkpoint
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike
from edgekit.core.folders import JOB, output_folder
from edgekit.data import DataLike, Sample
from edgekit.runtime.scoring import score
from edgekit.stages.labelling import Labelling, Unlabelled
from edgekit.stages.options import Clock, Options
from edgekit.stages.stage import PRODUCTS, Stage
from edgekit.stages.training_set import TrainingSet
from edgekit.train.schedule import Budget
from edgekit.train.team import require_one_process, team

SAVING_SECONDS = 2


class Job:
    """`inputs` are checkpoints, which must all take the same images and know the same classes."""

    def __init__(self, command: str, out: PathLike, options: Options, *inputs: PathLike) -> None:
        if command not in ("train", "distill"):
            require_one_process(command)
        self.clock = Clock(options.minutes)
        team()  # Before any model is made, since it gives each process its own GPU.
        self.command, self.folder, self.options = command, Path(out), options.resuming(Path(out))
        self.inputs = [Checkpoint.load_detector(path) for path in inputs]
        for path, checkpoint in zip(inputs, self.inputs, strict=True):
            if Path(path).resolve() == self.folder.resolve():
                raise EdgekitError(f"{path} is an input of this command; choose another --out")
            if _interface(checkpoint) != _interface(self.inputs[0]):
                raise EdgekitError(
                    f"{path} takes {_interface(checkpoint)}, but {inputs[0]} takes {_interface(self.inputs[0])}"
                )

    def open(self, data: DataLike) -> TrainingSet:
        return TrainingSet(data, self.options, self.inputs[0].manifest if self.inputs else None)

    def complete(
        self,
        data: TrainingSet,
        settings: dict[str, Any],
        start: Checkpoint,
        work: Callable[[Stage], Checkpoint],
        teacher: Checkpoint | None = None,
        unlabelled: Unlabelled = (),
    ) -> dict[str, Any]:
        """Do the work unless it is done, and return its summary. A `teacher` first labels what the user has not."""
        labelling = Labelling(data, teacher.manifest, unlabelled) if teacher else None
        inputs = [checkpoint.manifest.weights_sha256 for checkpoint in self.inputs]
        job = {"command": self.command, "data": data.fingerprint, "group": data.group, "inputs": inputs}
        job |= settings | self.options.job | (labelling.job if labelling else {})

        def budget() -> Budget:
            scoring = scoring_seconds(start, data.validation) if self.options.minutes and data.validation else 0
            return Budget(seconds=self.clock.share(1, SAVING_SECONDS + scoring), steps=self.options.steps)

        stage, crew = Stage(self.folder, data, budget), team()
        with ExitStack() as stack:
            claimed = output_folder(
                self.folder, job, PRODUCTS, data=data.dataset.root, overwrite=self.options.overwrite
            )
            crew.led(lambda: stack.enter_context(claimed))
            if not (self.folder / JOB).exists():
                raise EdgekitError(f"{self.folder} must be on storage that all the machines share")
            if result := stage.finished():
                say(f"{self.folder} is already finished")
            else:
                if teacher and labelling:
                    labelling.apply(teacher, self.folder, self.clock)
                result = work(stage)
        scored = data.validation and crew.leads
        summary = {
            "out": str(self.folder),
            "model": result.manifest.architecture.name,
            "params": result.manifest.params,
            "is_student": result.is_student,
            "validation": score(result.predictor(), data.validation)[0].to_json() if scored else None,
        }
        return summary | result.manifest.lineage[-1].details


def scoring_seconds(checkpoint: Checkpoint, samples: Sequence[Sample]) -> float:
    """Estimate the time that scoring will take, from one image."""
    predictor, sample = checkpoint.predictor(), samples[0]
    for _ in range(2):  # The first call is slow for reasons that do not recur.
        started = time.monotonic()
        predictor.predict(sample.image, sample.golden, min_score=1)
    return 1.3 * (time.monotonic() - started) * len(samples)


def _interface(checkpoint: Checkpoint) -> str:
    wanted = checkpoint.manifest.preprocessing
    pixels = f"{'grey' if wanted.channels == 1 else 'colour'} images{' and golden boards' * wanted.golden}"
    pixels += ", aligned" * wanted.aligns + f", at 1/{wanted.scale} of their size" * (wanted.scale > 1)
    return f"{pixels} with the classes {list(checkpoint.manifest.classes)}"
