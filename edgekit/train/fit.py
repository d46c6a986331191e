"""The training loop, for teachers, students and fine-tuning alike."""

import math
import time
from pathlib import Path

import torch
from torch import nn

from edgekit.core.console import progress as progress_bar
from edgekit.core.console import say
from edgekit.core.errors import GateError, reading
from edgekit.nn.losses import total
from edgekit.train.device import bfloat16_pays
from edgekit.train.feed import Feed
from edgekit.train.muon import make_optimisers
from edgekit.train.objective import Objective
from edgekit.train.schedule import Budget, Schedule
from edgekit.train.state import Progress, State, saved_progress

SAVE_EVERY_SECONDS = 20
HISTORY_ROWS = 100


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
    saved = saved_progress(state_file)
    progress = saved or Progress(budget=budget, device=device.type, bfloat16=not exact and bfloat16_pays(device))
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
            values = {name: loss.item() for name, loss in losses.items()}
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                raise GateError(f"{title}: the {broken[0]} loss is not finite at step {progress.steps}")
            total(losses).backward()
            for optimiser in optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = group["share"] * schedule.rate_at(progress.used)
                optimiser.step()
                optimiser.zero_grad()

            progress.steps += 1
            progress.seconds = time.monotonic() - started
            recent.append(values)
            if progress.used * HISTORY_ROWS >= len(progress.history) + 1:
                means = {name: sum(row[name] for row in recent) / len(recent) for name in values}
                progress.history.append({"step": progress.steps, "seconds": progress.seconds} | means)
                show(progress.used, " ".join(f"{name} {mean:.3f}" for name, mean in means.items()))
                recent.clear()
            if progress.seconds - saved_at > SAVE_EVERY_SECONDS:
                state.save(state_file)
                saved_at = progress.seconds
    objective.eval().cpu()
    return progress
