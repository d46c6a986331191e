"""The training loop, for teachers, students and fine-tuning alike."""

import math
import time
from pathlib import Path

import torch
from torch import nn

from edgekit.core.console import progress_bar, say
from edgekit.core.errors import GateError, reading
from edgekit.nn.losses import total
from edgekit.train.device import bfloat16_pays
from edgekit.train.feed import Feed
from edgekit.train.muon import make_optimisers
from edgekit.train.objective import Objective
from edgekit.train.schedule import Budget, Schedule
from edgekit.train.state import Progress, State, saved_progress
from edgekit.train.team import team

SAVE_EVERY_SECONDS = 20
HISTORY_ROWS = 100


class Diverged(GateError):
    """A loss was not finite. The objective has been put back as it was after `good_steps`, if those are not 0."""

    def __init__(self, message: str, good_steps: int) -> None:
        super().__init__(message)
        self.good_steps = good_steps


def fit(
    objective: Objective,
    feed: Feed,
    schedule: Schedule,
    budget: Budget,
    *,
    device: torch.device,
    state_file: Path,
    title: str,
    exact: bool = False,
) -> Progress:
    """Minimise the sum of the objective's losses, going on from `state_file` if it exists.

    A resumed run keeps the budget and precision that it started with.
    exact: stay in float32, even where bfloat16 is faster.
    """
    saved, crew = saved_progress(state_file), team()
    progress = saved or crew.led(
        lambda: Progress(budget=budget, device=device.type, bfloat16=not exact and bfloat16_pays(device))
    )
    objective.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimisers = make_optimisers(objective, schedule, torch.bfloat16 if progress.bfloat16 else torch.float32)
    state = State(nn.ModuleDict({"objective": objective, "feed": feed}), optimisers, progress)
    if saved:
        with reading(f"{state_file} does not fit this model; delete it to start again", RuntimeError):
            state.restore(state_file)
        say(f"{title}: resuming from step {progress.steps}")

    precision = torch.autocast(device.type, torch.bfloat16, enabled=progress.bfloat16)
    started = time.monotonic() - progress.seconds
    saved_at = progress.seconds
    recent: list[dict[str, float]] = []
    with progress_bar(title) as show:
        while progress.used < 1:
            # Two blocks, or weights that the feed cast without gradients would be reused from the cache.
            with precision:
                batch = feed(progress.steps, progress.used)
            with precision:
                losses = objective(batch)
            means = crew.mean(torch.stack([loss.detach().float() for loss in losses.values()]))
            values = dict(zip(losses, means.tolist(), strict=True))
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                if good := saved_progress(state_file):
                    state.restore(state_file)
                message = f"{title}: the {broken[0]} loss is not finite at step {progress.steps}"
                raise Diverged(message, good.steps if good else 0)
            total(losses).backward()
            crew.average_gradients(objective.parameters())
            for optimiser in optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = group["share"] * schedule.rate_at(progress.used)
                optimiser.step()
                optimiser.zero_grad()

            progress.steps += 1
            # On one clock, so that all processes stop at the same step.
            progress.seconds = crew.mean(torch.tensor(time.monotonic() - started, dtype=torch.float64)).item()
            recent.append(values)
            if progress.used * HISTORY_ROWS >= len(progress.history) + 1:
                values = {name: sum(row[name] for row in recent) / len(recent) for name in values}
                progress.history.append({"step": progress.steps, "seconds": progress.seconds} | values)
                show(progress.used, " ".join(f"{name} {mean:.3f}" for name, mean in values.items()))
                recent.clear()
            if progress.seconds - saved_at > SAVE_EVERY_SECONDS:
                crew.led(lambda: state.save(state_file))
                saved_at = progress.seconds
    objective.eval().cpu()
    return progress
