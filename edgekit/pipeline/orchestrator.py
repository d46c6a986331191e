"""The orchestrator of every training command. It owns the output folder and the clock, and runs stages."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

from edgekit.checkpoint import MANIFEST, Checkpoint
from edgekit.core.console import say
from edgekit.core.errors import EdgekitError, GateError
from edgekit.core.files import PathLike, write_atomically
from edgekit.core.folders import JOB, output_folder, saved_job
from edgekit.core.manifest import StepDetails
from edgekit.distill.teacher import Teacher
from edgekit.pipeline.clock import Clock, Share
from edgekit.pipeline.manifest import complete_manifest
from edgekit.pipeline.options import Options
from edgekit.pipeline.pseudo_labels import PseudoLabeller, Unlabelled
from edgekit.pipeline.results import StageResult
from edgekit.pipeline.stage import HISTORY, LAST_GOOD, STAGE_FILES, STATE, Draft, Stage
from edgekit.pipeline.training_set import TrainingSet
from edgekit.pipeline.validation import validate, validation_seconds
from edgekit.train.device import best_device, limit_threads
from edgekit.train.distributed import is_distributed, process_group
from edgekit.train.fit import Diverged, fit
from edgekit.train.schedule import Budget
from edgekit.train.state import saved_progress

DISTRIBUTED_COMMANDS = ("train", "distill")
SAVING_SECONDS = 2


class Pipeline:
    """One training command. The same command again resumes it."""

    def __init__(self, command: str, out: PathLike, options: Options) -> None:
        if is_distributed() and command not in DISTRIBUTED_COMMANDS:
            raise EdgekitError(f"{command} runs in one process. Only train and distill can be started with torchrun")
        self.command, self.folder = command, Path(out)
        self.saved_job = {} if options.overwrite else saved_job(self.folder)
        options = options.with_default_minutes(command)
        self.options = options.model_copy(update={"group": options.group or self.saved_job.get("group")})
        self.clock = Clock(options.minutes)
        self._processes = process_group()  # Before any model is made, since it gives each process its own GPU.
        limit_threads()

    @contextmanager
    def open_folder(
        self,
        data: TrainingSet,
        settings: Mapping[str, object],
        files: Sequence[str] = STAGE_FILES,
        *,
        downloads_weights: bool = False,
        stale: Callable[[Sequence[str]], Sequence[str]] | None = None,
    ) -> Iterator[None]:
        """Lock the output folder, and refuse it if it holds another job. `output_folder` describes the arguments.

        settings: all that decides the result, beyond the data and the options.
        downloads_weights: whether `--pretrained` has any effect. If not, a change in it does not stop a resume.
        """
        job: dict[str, object] = {"command": self.command, "data": data.fingerprint, "group": data.group}
        job |= self.options.model_dump(exclude={"overwrite", "group"}) | dict(settings)
        if not downloads_weights:
            job["pretrained"] = self.saved_job.get("pretrained", True)
        overwrite = self.options.overwrite
        lock = output_folder(self.folder, job, files, data=data.dataset.root, overwrite=overwrite, stale=stale)
        with ExitStack() as stack:
            self._processes.on_rank_zero(lambda: stack.enter_context(lock))
            if not (self.folder / JOB).exists():
                raise EdgekitError(f"{self.folder} must be on storage that all the machines share")
            yield

    def is_finished(self, name: str = "") -> bool:
        return (self.folder / name / MANIFEST).exists()

    def run_stage(self, stage: Stage, data: TrainingSet, share: Share, name: str = "") -> Checkpoint:
        """Prepare, train and save a stage in the subfolder `name`, or load it from there if it is finished."""
        folder = self.folder / name
        if self.is_finished(name):
            checkpoint = Checkpoint.load(folder)
            self.clock.charge(checkpoint.manifest.training_seconds or 0)
            return checkpoint
        if interrupted := saved_progress(folder / STATE):
            self.clock.charge(interrupted.seconds)
        _ = data.pictures  # Measured now, so that its time counts against the budget.
        draft = stage.prepare(data, folder)
        draft = self._train(draft, data, self._budget(share), folder)  # The time that preparation took is now counted.
        return self._save(complete_manifest(stage.finish(draft, data), stage.command, data), folder)

    def run_command(
        self,
        stage: Stage,
        data: TrainingSet,
        settings: Mapping[str, object],
        teacher: Teacher | None = None,
        unlabelled: Unlabelled = (),
        *,
        downloads_weights: bool = False,
    ) -> StageResult:
        """Do all of a command that makes one detector: add a teacher's pseudo-labels, run the stage, and score it."""
        labeller = PseudoLabeller(data, teacher.manifest, unlabelled) if teacher else None
        settings = {**settings, **(labeller.job if labeller else {})}
        with self.open_folder(data, settings, downloads_weights=downloads_weights):
            if self.is_finished():
                say(f"{self.folder} is already finished.")
            elif teacher and labeller:
                data = labeller.labelled(teacher, self.folder, self.clock)
            checkpoint = self.run_stage(stage, data, self.all_but(SAVING_SECONDS, stage, data))
            return self._processes.on_rank_zero(lambda: self._summarise(checkpoint, data))

    def all_but(self, seconds: float, stage: Stage, data: TrainingSet) -> Share:
        """Return the share of a command's only stage: all the time, less these seconds and those for scoring it."""
        return Share(reserve=seconds + (validation_seconds(stage.start, data) if self.options.minutes else 0))

    def _budget(self, share: Share) -> Budget:
        steps = self.options.steps and max(1, round(self.options.steps * share.steps))
        return Budget(seconds=self.clock.seconds_for(share), steps=steps)

    def _train(self, draft: Draft, data: TrainingSet, budget: Budget, folder: Path) -> Draft:
        if not draft.training:
            return draft
        training, draft = draft.training, draft.noting(StepDetails(seed=data.seed))
        try:
            progress = fit(
                *training,
                budget,
                device=best_device(),
                state_file=folder / STATE,
                title=f"training {folder.name}",
                force_float32=draft.checkpoint.manifest.precision == "int8",  # bfloat16 is coarser than INT8.
            )
        except Diverged as error:
            if not error.good_steps:
                raise
            last_good = complete_manifest(draft.noting(StepDetails(steps=error.good_steps)), "diverged", data)
            self._save(last_good, folder / LAST_GOOD)
            raise GateError(f"{error}. The model of step {error.good_steps} is in {folder / LAST_GOOD}") from None
        self._processes.on_rank_zero(lambda: write_atomically(folder / HISTORY, _as_csv(progress.history)))
        took = progress.model_dump(include={"steps", "seconds", "device", "bfloat16"})
        return draft.noting(StepDetails(**took, processes=self._processes.world_size))

    def _save(self, checkpoint: Checkpoint, folder: Path) -> Checkpoint:
        if self._processes.rank == 0:
            checkpoint = checkpoint.save(folder)
            (folder / STATE).unlink(missing_ok=True)
        return checkpoint

    def _summarise(self, checkpoint: Checkpoint, data: TrainingSet) -> StageResult:
        validation, manifest = validate(self.folder, data), checkpoint.manifest
        if validation.not_learned:
            say(
                f"warning: this model has not learned: {validation.not_learned}. It will give no board a PASS. "
                "Train it for longer, and check the labels with edgekit check. If its AP50 is good, its scores are "
                "only low: export it, and fit its thresholds with edgekit threshold"
            )
        result = StageResult(
            out=str(self.folder),
            model=manifest.architecture.name,
            params=manifest.params,
            is_student=checkpoint.is_student,
            validation=validation.accuracy.to_json() if data.validation else None,
            not_learned=validation.not_learned,
        )
        return cast(StageResult, result | manifest.lineage[-1].details.model_dump(mode="json"))


def _as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()
