"""Fonts for the text on pictures, which may be in any script."""

from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

from edgekit.core.console import say

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def can_draw(text: str) -> bool:
    return text.isprintable() and (text.isascii() or _font_file(text) is not None)


@cache
def legible_name(name: str, label: int) -> str:
    """Return a class's name, or its number if the name would be drawn as empty boxes."""
    if can_draw(name):
        return name
    say(
        f"warning: no installed font can draw the class name {name!r}, so pictures call it 'class-{label}'. "
        "To see the name, install a font for its script, such as one of the Noto fonts."
    )
    return f"class-{label}"


@lru_cache(256)
def font_for(text: str, size: int) -> Font:
    """Return Pillow's own font for ASCII, and otherwise the first font that has every character of the text."""
    file = None if text.isascii() else _font_file(text)
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


def _font_file(text: str) -> str | None:
    return _first_font_with(frozenset(text) - frozenset(" .0123456789"))  # So that a score needs no new search.


@lru_cache(256)
def _first_font_with(characters: frozenset[str]) -> str | None:
    from matplotlib import font_manager, ft2font, get_data_path  # Late, since it is slow to import.

    bundled = str(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    for file in (bundled, *sorted(font_manager.findSystemFonts())):
        try:
            font = ft2font.FT2Font(file)
        except (OSError, RuntimeError):  # A damaged font, or one made of bitmaps.
            continue
        is_placeholder = "lastresort" in font.family_name.lower().replace(" ", "")  # It has a box for everything.
        if font.scalable and not is_placeholder and all(font.get_char_index(ord(each)) for each in characters):
            return file
    return None
