"""The errors that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class EdgekitError(Exception):
    """Bad input or a missing requirement. The message names the file and the cause."""

    exit_status = 2


class GateError(EdgekitError):
    """The work was done, and its result did not pass a check."""

    exit_status = 1


def unknown(kind: str, name: str, known: Iterable[str]) -> EdgekitError:
    """Return the error for a name that is not one of `known`."""
    choices = list(known)
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, choices, n=1))
    return EdgekitError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}.{hint}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing package into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EdgekitError(
            f"this needs {error.name}, which comes with the {extra!r} extra: "
            f'run pip install ".[{extra}]" in the edgekit folder'
        ) from error


@contextmanager
def reading(source: object, *faults: type[Exception]) -> Iterator[None]:
    """Report what a parser raises as a fault of `source`, a file or a place in one."""
    expected: tuple[type[Exception], ...] = (ValueError, TypeError, OverflowError, *faults)
    try:
        yield
    except KeyError as error:
        raise EdgekitError(f"{source}: {error} is missing") from error
    except RecursionError:
        raise EdgekitError(f"{source}: it is nested too deeply") from None
    except MemoryError:
        raise EdgekitError(f"{source}: there is not enough memory to read it") from None
    except OSError as error:
        raise EdgekitError(f"{source}: {error.strerror or error}") from error
    except expected as error:
        raise EdgekitError(f"{source}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if hasattr(error, "errors"):  # pydantic's own text runs to many lines and links to its site.
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    if isinstance(error, UnicodeDecodeError):
        return "the text is not UTF-8; save the file as UTF-8"
    return " ".join(str(error).split())
