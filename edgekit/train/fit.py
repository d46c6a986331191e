"""The training loop, for teachers, students and fine-tuning alike."""

import math
import time
from pathlib import Path

import torch
from torch import nn

from edgekit.core.console import progress_bar, say
from edgekit.core.errors import GateError, reading
from edgekit.nn.losses import total
from edgekit.train.data.loader import BatchLoader
from edgekit.train.device import bfloat16_is_faster
from edgekit.train.distributed import process_group
from edgekit.train.objective import Objective
from edgekit.train.optimiser import make_optimisers
from edgekit.train.schedule import Budget, Schedule
from edgekit.train.state import FitProgress, State, saved_progress

SAVE_EVERY_SECONDS = 20
HISTORY_ROWS = 100


class Diverged(GateError):
    """A loss was not finite. If `good_steps` is not 0, the model has been restored to its state at that step."""

    def __init__(self, message: str, good_steps: int) -> None:
        super().__init__(message)
        self.good_steps = good_steps


def fit(
    objective: Objective,
    loader: BatchLoader,
    schedule: Schedule,
    budget: Budget,
    *,
    device: torch.device,
    state_file: Path,
    title: str,
    force_float32: bool = False,
) -> FitProgress:
    """Minimise the sum of the objective's losses, going on from `state_file` if it exists.

    A resumed run keeps the budget and precision that it started with.
    """
    saved, group = saved_progress(state_file), process_group()
    progress = saved or group.on_rank_zero(
        lambda: FitProgress(
            budget=budget, device=device.type, bfloat16=not force_float32 and bfloat16_is_faster(device)
        )
    )
    objective.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = make_optimisers(objective, schedule, torch.bfloat16 if progress.bfloat16 else torch.float32)
    state = State(nn.ModuleDict({"objective": objective, "feed": loader}), optimisers, progress)
    if saved:
        with reading(f"{state_file} does not fit this model. Delete it to start this stage again", RuntimeError):
            state.restore(state_file)
        say(f"{title}: resuming from step {progress.steps}")

    precision = torch.autocast(device.type, torch.bfloat16, enabled=progress.bfloat16)
    started = time.monotonic() - progress.seconds
    saved_at = progress.seconds
    recent: list[dict[str, float]] = []
    with progress_bar(title) as show:
        while progress.used < 1:
            objective.teacher_weight = schedule.teacher_weight_at(progress.used)
            # Two blocks, or weights that the loader cast without gradients would be reused from the cache.
            with precision:
                batch = loader(progress.steps, progress.used)
            with precision:
                losses = objective(batch)
            means = group.mean(torch.stack([loss.detach().float() for loss in losses.values()]))
            values = dict(zip(losses, means.tolist(), strict=True))
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                if good := saved_progress(state_file):
                    state.restore(state_file)
                message = f"{title} stopped, because the {broken[0]} loss is not finite at step {progress.steps}"
                raise Diverged(message, good.steps if good else 0)
            total(losses).backward()
            group.average_gradients(each for each in objective.parameters() if each.requires_grad)
            for optimiser in optimisers:
                for settings in optimiser.param_groups:
                    settings["lr"] = settings["share"] * schedule.rate_at(progress.used)
                optimiser.step()
                optimiser.zero_grad()

            progress.steps += 1
            # The processes' clocks are averaged, so that all of them stop at the same step.
            progress.seconds = group.mean(torch.tensor(time.monotonic() - started, dtype=torch.float64)).item()
            recent.append(values)
            if progress.used * HISTORY_ROWS >= len(progress.history) + 1:
                values = {name: sum(row[name] for row in recent) / len(recent) for name in values}
                progress.history.append({"step": progress.steps, "seconds": progress.seconds} | values)
                show(progress.used, " ".join(f"{name} {mean:.3f}" for name, mean in values.items()))
                recent.clear()
            if progress.seconds - saved_at > SAVE_EVERY_SECONDS:
                group.on_rank_zero(lambda: state.save(state_file))
                saved_at = progress.seconds
    objective.eval().cpu()
    return progress
