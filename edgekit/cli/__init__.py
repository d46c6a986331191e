"""The command line: parse, call one function, print."""

import sys
import traceback
from typing import Annotated

import typer

from edgekit.cli import deployment, inference, line, synth, training
from edgekit.core.errors import EdgekitError

app = typer.Typer(
    help="Train a small, fast defect detector on labelled circuit-board images, and inspect boards with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (*training.COMMANDS, *synth.COMMANDS, *deployment.COMMANDS, *inference.COMMANDS, *line.COMMANDS):
    app.command("eval" if command is inference.evaluate else None)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # Slow to import.

        print(f"edgekit {version('edgekit-inspect')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Take the options that come before a command's name."""


def main(arguments: list[str] | None = None) -> None:
    # A pipe on Windows cannot carry every class name.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="edgekit")
    except (EdgekitError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", EdgekitError.exit_status))
    except Exception:  # Python's own status for a crash is 1, which a line would take for a board that failed.
        traceback.print_exc()
        sys.exit(EdgekitError.exit_status)
