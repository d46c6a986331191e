"""The command that makes training images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import Group, Json, Out, Overwrite, names_in, show, suggest, table


def _painting(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="--method paint")


def _redrawing(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="--method controlnet")


def synth(
    data: Annotated[Path, Argument(metavar="DATA", help="A dataset, or a folder of good boards.")],
    method: Annotated[str, Option(metavar="paint|controlnet", help="Paint new defects, or redraw labelled images.")],
    out: Out,
    count: Annotated[int | None, Option(help="Images to make: 600 painted, or one variant of each.")] = None,
    seed: int = 0,
    group: Group = None,
    kinds: Annotated[str | None, _painting("open,short,...", "By default the data's classes, or all seven.")] = None,
    copper: Annotated[str | None, _painting("dark|light", "Its shade; by default told from the boards.")] = None,
    margin: Annotated[float | None, _painting("PIXELS", "Around a defect; by default as in the labels.")] = None,
    condition: Annotated[str | None, _redrawing("canny|depth|hed", "By default canny.")] = None,
    prompt: Annotated[str | None, _redrawing("TEXT", "By default the phrases that CLIP ranks highest.")] = None,
    negative_prompt: Annotated[str | None, _redrawing("TEXT", "What to steer away from.")] = None,
    steps: Annotated[int | None, _redrawing("N", "DDIM steps; by default 20.")] = None,
    guidance: Annotated[float | None, _redrawing("X", "By default 7.")] = None,
    strength: Annotated[float | None, _redrawing("X", "How much is redrawn; by default 0.3.")] = None,
    teacher: Annotated[Path | None, _redrawing("MODEL", "Drop the variants in which it loses a defect.")] = None,
    diffusion: Annotated[str | None, _redrawing("NAME|DIR", "By default Stable Diffusion 1.5.")] = None,
    controlnet: Annotated[str | None, _redrawing("NAME|DIR", "By default the one for the condition.")] = None,
    annotator: Annotated[str | None, _redrawing("NAME|DIR", "The network that finds depth or HED edges.")] = None,
    clip: Annotated[str | None, _redrawing("NAME|DIR", "The model that ranks phrases.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Copy a dataset and add generated training images."""
    arguments: dict[str, Any] = locals() | {"kinds": names_in(kinds)}
    given = {name: value for name, value in arguments.items() if value is not None and name != "json"}
    show(workflows.synth(**given), json, _describe)


def _describe(done: dict[str, Any]) -> Iterator[str]:
    yield from table([[f"{done['generated']} images generated", "Boxes"], *map(list, done["boxes"].items())])
    if done["method"] == "paint" and (lacking := [name for name, count in done["boxes"].items() if not count]):
        yield f"None could be painted of: {', '.join(lacking)}"
    if done["dropped"]:
        yield f"{done['dropped']} more were dropped"
    if done["method"] == "paint":
        yield "Copper is {copper}, traces are {trace_width} pixels wide, and boxes leave {margin} around.".format(
            **done
        )
    else:
        yield f"Prompt: {done['prompt']}"
    yield f"Look at {done['contact_sheet']} before you train."
    command = ["run", done["out"]] if "val" in done["splits"] else ["train", done["out"], "--model", "ghost-nano"]
    yield suggest(*command, "--out", f"{done['out']}-model")


COMMANDS = (synth,)
