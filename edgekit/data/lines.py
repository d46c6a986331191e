"""Text files with one record a line."""

from pathlib import Path

from edgekit.core.files import read_text


def numbered_lines(path: Path) -> list[tuple[str, str]]:
    """Return each line that is not blank, with its place as an error would name it."""
    lines = enumerate(read_text(path).splitlines(), start=1)
    return [(f"{path}, line {number}", line.strip()) for number, line in lines if line.strip()]


def parse_numbers(line: str) -> list[float]:
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        raise ValueError(
            f"expected numbers with spaces between them and a point for decimals, but got {line!r}. Correct the line."
        ) from None
