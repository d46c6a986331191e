"""Messages and progress, always on standard error so that standard output can be JSON."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

T = TypeVar("T")

LOG_EVERY_SECONDS = 30

# Markup is off because file and class names may hold square brackets.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Progress(NamedTuple):
    """One report to a `progress=` callback."""

    task: str  # Such as "reading images" or "training student".
    fraction: float  # Of that task, from 0 to 1.
    note: str = ""  # In training, the current losses.


ProgressCallback = Callable[[Progress], object]
_callback: ContextVar[ProgressCallback | None] = ContextVar("progress callback", default=None)


@contextmanager
def reporting_to(callback: ProgressCallback | None) -> Iterator[None]:
    """Send the progress of the work in this block to a callback, in place of the progress bar."""
    token = _callback.set(callback or _callback.get())
    try:
        yield
    finally:
        _callback.reset(token)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], object]]:
    """Yield `show(fraction, note)`: a bar on a terminal, an occasional line in a log."""
    if callback := _callback.get():
        yield lambda fraction, note: callback(Progress(title, fraction, note))
        callback(Progress(title, 1.0))
        return
    columns = (
        TextColumn("{task.description:<22}", markup=False),
        BarColumn(24),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    logged = time.monotonic()
    with Bars(*columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1, note="")

        def show(fraction: float, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=fraction, note=note)
            if bar.disable and time.monotonic() - logged > LOG_EVERY_SECONDS:
                logged = time.monotonic()
                say(f"{title} {fraction:4.0%} {note}")

        yield show


def report_to(callback: ProgressCallback | None, items: Sequence[T], title: str) -> Iterator[T]:
    """As `track`, for a generator whose results are its own progress bar: only a callback is told."""
    for done, item in enumerate(items, start=1):
        yield item
        if callback:
            callback(Progress(title, done / len(items)))


def track(items: Sequence[T], title: str) -> Iterator[T]:
    with progress_bar(title) as show:
        for done, item in enumerate(items):
            show(done / len(items), "")
            yield item
