"""Messages and progress, always on standard error so that standard output can be JSON."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

T = TypeVar("T")

LOG_EVERY_SECONDS = 30

# Markup is off because file and class names may hold square brackets.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `show(fraction, note)`: a bar on a terminal, an occasional line in a log."""
    columns = (
        TextColumn("{task.description:<22}", markup=False),
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    logged = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=1, note="")

        def show(fraction: float, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=fraction, note=note)
            if bar.disable and time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                say(f"{title} {fraction:4.0%} {note}")

        yield show


def track(items: Sequence[T], title: str) -> Iterator[T]:
    with progress(title) as show:
        for done, item in enumerate(items):
            show(done / len(items), "")
            yield item
