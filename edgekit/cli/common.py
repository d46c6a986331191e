"""Arguments that several commands take, and how results are printed."""

import json
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from edgekit.core.console import console

T = TypeVar("T")

Data = Annotated[Path, Argument(metavar="DATA", help="A dataset's folder or its annotation file.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A checkpoint, an ONNX file or an engine.")]
Golden = Annotated[Path | None, Option(help="The golden board, or a folder of them.")]
Good = Annotated[list[Path] | None, Option(metavar="IMAGE|DIR", help="More boards without defects; repeatable.")]
MaxEscape = Annotated[float, Option(metavar="RATE", help="The share of defects that may go unreported.")]
Scale = Annotated[float | None, Option(help="How many times as large things appear as in training.")]
BitDepth = Annotated[int | None, Option(metavar="N", help="The bit depth of a camera that saves 16-bit files.")]
Group = Annotated[str | None, Option(metavar="REGEX|auto|image", help="The board in a file's name, to hold out whole.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where to write. The same command again resumes.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Runtime = Annotated[str | None, Option(metavar="NAME", help="For an ONNX file, onnxruntime or openvino.")]
Threads = Annotated[int | None, Option(help="CPU threads; all cores by default.")]


def names_in(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",")]


def show(result: T, as_json: bool, describe: Callable[[T], Iterable[str]]) -> None:
    if not console.quiet:  # As it is in all but one of torchrun's processes.
        print(json.dumps(result, indent=2) if as_json else "\n".join(describe(result)))


def table(lines: Sequence[Sequence[object]]) -> list[str]:
    """Return aligned lines: the first column to the left, the others to the right."""
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([line[0].ljust(first), *map(str.rjust, line[1:], others)]).rstrip() for line in cells]


def suggest(*words: object) -> str:
    return f"Next: edgekit {shlex.join(map(str, words))}"
