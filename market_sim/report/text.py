"""Users' own words in a figure: kept as text, short enough to fit, and in a font that has them."""

import textwrap
import unicodedata
from functools import cache
from itertools import groupby

from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.text import Text
from matplotlib.textpath import TextToPath

_LINE = 30


def literal(text: object) -> str:
    """Stop Matplotlib from reading it as mathematics, and spell out what no font can draw."""
    shown = (c if c.isascii() or _font_with(c) is not None else f"<{ord(c):X}>" for c in str(text))
    return "".join(shown).replace("$", r"\$")


def wrapped(text: object, line: int = _LINE) -> str:
    """A name for a legend or a tick, broken into lines."""
    is_wide = any(unicodedata.east_asian_width(c) == "W" for c in str(text))
    lines = [textwrap.fill(part, line // 2 if is_wide else line) for part in str(text).split("\n")]
    return literal("\n".join(lines))


def width_of(text: str, font: font_manager.FontProperties) -> float:
    """In points. A letter that needs another font is taken to be a wide one."""
    lines = "".join(c if c.isascii() or _font_with(c) == "" else "W" for c in text).split("\n")
    return max(TextToPath().get_text_width_height_descent(line, font, False)[0] for line in lines)


def filled_to(text: str, room: float, font: font_manager.FontProperties) -> str:
    """With line breaks, so that each line is at most `room` points wide if its words allow."""
    lines = []
    for line in text.split("\n"):
        # One word that is too wide must not put every other on a line of its own.
        most = max(0.96 * room, width_of(_filled(line, 1), font))
        tries = (_filled(line, letters) for letters in range(len(line) + 1, 0, -1))
        lines.append(next(lined for lined, _ in groupby(tries) if width_of(lined, font) <= most))
    return "\n".join(lines)


def _filled(line: str, letters: int) -> str:
    glued = line.replace(" = ", "\0=\0")  # a key stays with its value
    return textwrap.fill(glued, letters, break_long_words=False).replace("\0", " ")


def add_fonts(artist: Artist) -> None:
    """Give each text within it the further fonts that its letters need."""
    for text in artist.findobj(Text):
        needed = {_font_with(c) for c in text.get_text() if not c.isascii()} - {None, ""}
        if needed:
            text.set_fontfamily([*rcParams["font.family"], *sorted(map(str, needed))])


@cache
def _font_with(character: str) -> str | None:
    """An installed family that has it: "" for the default one, and None if there is none."""
    default = font_manager.findfont(font_manager.FontProperties())
    upright = (f for f in font_manager.fontManager.ttflist if f.style == "normal")
    others = [(font.name, font.fname) for font in upright if "Last Resort" not in font.name]
    for name, path in [("", default), *others]:
        try:
            if font_manager.get_font(path).get_char_index(ord(character)):
                return name
        except (OSError, RuntimeError):  # a font that has been removed, or cannot be read
            continue
    return None
