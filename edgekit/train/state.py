"""All that an interrupted `fit` needs to go on as if it had not stopped, in one safetensors file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from edgekit.core.errors import reading
from edgekit.core.files import write_atomically
from edgekit.train.schedule import Budget


class FitProgress(BaseModel):
    """How far `fit` has come, and the choices that a resumed run must keep."""

    budget: Budget
    device: str
    bfloat16: bool
    steps: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = []  # Mean losses, about a hundred times a run.

    @property
    def used(self) -> float:
        return self.budget.used(self.seconds, self.steps)


def serialise(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(packed, metadata)


def saved_progress(path: Path) -> FitProgress | None:
    if not path.exists():
        return None
    with reading(f"{path} is damaged. Delete it to start this stage again", SafetensorError):
        return FitProgress.model_validate_json(safe_open(path, "pt").metadata()["progress"])


@dataclass
class State:
    modules: nn.Module
    optimisers: list[torch.optim.Optimizer]
    progress: FitProgress

    def save(self, path: Path) -> None:
        """Write the state, unless a weight is not finite: the last good state is then kept."""
        if not all(parameter.isfinite().all() for parameter in self.modules.parameters()):
            return
        tensors = {f"weights/{name}": tensor for name, tensor in self.modules.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": moment for name, moment in moments.items()}
        tensors["random"] = torch.get_rng_state()
        write_atomically(path, serialise(tensors, {"progress": self.progress.model_dump_json()}))

    def restore(self, path: Path) -> None:
        tensors = safetensors.torch.load(path.read_bytes())

        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

        self.modules.load_state_dict(under("weights/"))
        for number, optimiser in enumerate(self.optimisers):
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            moments: dict[int, dict[str, Tensor]] = {}
            for key, moment in under(f"{number}/").items():
                index, name = key.split("/")
                # The fused optimiser walks raw memory, so a moment must be laid out as its parameter is.
                laid_out = torch.empty_like(parameters[int(index)]).copy_(moment) if moment.ndim else moment
                moments.setdefault(int(index), {})[name] = laid_out
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        torch.set_rng_state(tensors["random"])
