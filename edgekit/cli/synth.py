"""The command that makes training images."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgekit import workflows
from edgekit.cli.common import Group, Json, Out, Overwrite, names_in, show, suggest, table

if TYPE_CHECKING:
    from edgekit.workflows._synth import SynthResult


def _paint(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="--method paint")


def _controlnet(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="--method controlnet")


def synth(
    data: Annotated[Path, Argument(metavar="DATA", help="A dataset, or a folder of good boards.")],
    method: Annotated[str, Option(metavar="paint|controlnet", help="Paint new defects, or redraw labelled images.")],
    out: Out,
    count: Annotated[
        int | None, Option(help="How many images to make. By default, 600 painted ones, or one variant of each image.")
    ] = None,
    seed: Annotated[int, Option(help="Another seed gives other images.")] = 0,
    group: Group = None,
    kinds: Annotated[str | None, _paint("open,short,...", "Paint these defects, not the dataset's classes.")] = None,
    copper: Annotated[str | None, _paint("dark|light", "Say whether copper is the dark or light colour.")] = None,
    margin: Annotated[float | None, _paint("PIXELS", "Leave this much room between a defect and its box.")] = None,
    condition: Annotated[
        str | None, _controlnet("canny|depth|hed", "What to preserve when redrawing. By default, Canny edges.")
    ] = None,
    prompt: Annotated[str | None, _controlnet("TEXT", "Describe the boards. By default CLIP does that.")] = None,
    negative_prompt: Annotated[str | None, _controlnet("TEXT", "Describe what the images must not show.")] = None,
    steps: Annotated[int | None, _controlnet("N", "Take this many DDIM steps (default: 20).")] = None,
    guidance: Annotated[float | None, _controlnet("X", "Follow the prompt this closely (default: 7).")] = None,
    strength: Annotated[float | None, _controlnet("X", "Redraw this much, from 0 to 1 (default: 0.3).")] = None,
    teacher: Annotated[
        Path | None, _controlnet("MODEL", "Drop a variant if this model no longer finds one of its defects.")
    ] = None,
    diffusion: Annotated[str | None, _controlnet("NAME|DIR", "Use this in place of Stable Diffusion 1.5.")] = None,
    controlnet: Annotated[str | None, _controlnet("NAME|DIR", "Use this in place of the usual ControlNet.")] = None,
    annotator: Annotated[str | None, _controlnet("NAME|DIR", "Find depth or HED edges with this model.")] = None,
    clip: Annotated[str | None, _controlnet("NAME|DIR", "Choose the prompt with this CLIP model.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Copy a dataset and add generated training images."""
    done = workflows.synth(
        data,
        method=method,
        out=out,
        count=count,
        seed=seed,
        group=group,
        kinds=names_in(kinds),
        copper=copper,
        margin=margin,
        condition=condition,
        prompt=prompt,
        negative_prompt=negative_prompt,
        steps=steps,
        guidance=guidance,
        strength=strength,
        teacher=teacher,
        diffusion=diffusion,
        controlnet=controlnet,
        annotator=annotator,
        clip=clip,
        overwrite=overwrite,
    )
    show(done, json, _describe)


def _describe(done: "SynthResult") -> Iterator[str]:
    yield from table([[f"{done['generated']} images generated", "Boxes"], *map(list, done["boxes"].items())])
    if done["method"] == "paint":
        if lacking := [name for name, count in done["boxes"].items() if not count]:
            yield f"No defects of these classes could be painted: {', '.join(lacking)}."
        yield f"Copper is {done['copper']}, and traces are {done['trace_width']} pixels wide."
        yield f"Each box leaves {done['margin']} pixels around its defect."
    else:
        yield f"Prompt: {done['prompt']}"
    if done["dropped"]:
        yield f"{done['dropped']} more images were dropped, because they had no room for a defect or lost one."
    yield f"Look at {done['contact_sheet']} before you train."
    command = ["run", done["out"]] if "val" in done["splits"] else ["train", done["out"], "--model", "ghost-nano"]
    yield suggest(*command, "--out", f"{done['out']}-model")


COMMANDS = (synth,)
