"""Every command as a plain function. Each is imported on first use, since half of them need PyTorch.

The functions that train share these keywords:

minutes: wall-clock time for the whole command.
steps: a number of training steps instead, which makes the result repeatable. With both, whichever ends first.
seed: for the initial weights and the augmentation.
with_golden: also feed the model each image's golden board.
group: what stays together when validation images are held out: "auto", "image" or a regular expression.
mirror, turn: whether to train on mirrored and quarter-turned views too.
pretrained: whether a new teacher starts from downloaded backbone weights.
overwrite: start again in a folder that holds another job.
bit_depth: that of a camera that saves 16-bit files. By default it is told from the brightest image.
progress: a function that is called with each `Progress`, in place of the progress bars.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgekit.core.errors import needs_extra

if TYPE_CHECKING:
    from edgekit.workflows._anomaly import anomaly
    from edgekit.workflows._bench import bench
    from edgekit.workflows._check import check
    from edgekit.workflows._demo import demo
    from edgekit.workflows._distill import distill
    from edgekit.workflows._evaluate import evaluate
    from edgekit.workflows._export import export
    from edgekit.workflows._fewshot import fewshot
    from edgekit.workflows._inspect import inspect, inspect_each
    from edgekit.workflows._parts import parts
    from edgekit.workflows._predict import predict
    from edgekit.workflows._prune import prune
    from edgekit.workflows._quantize import quantize
    from edgekit.workflows._run import run
    from edgekit.workflows._serve import serve
    from edgekit.workflows._synth import synth
    from edgekit.workflows._threshold import threshold
    from edgekit.workflows._train import train

__all__ = [
    "anomaly",
    "bench",
    "check",
    "demo",
    "distill",
    "evaluate",
    "export",
    "fewshot",
    "inspect",
    "inspect_each",
    "parts",
    "predict",
    "prune",
    "quantize",
    "run",
    "serve",
    "synth",
    "threshold",
    "train",
]

_MODULES = {"inspect_each": "inspect"}  # Any other function is in the module of its own name.


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"{__name__}._{_MODULES.get(name, name)}"), name)
