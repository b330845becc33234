"""Text in any script as a picture, in one of the computer's own fonts, for what the PDF's font has no letters for."""

import functools
import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, features

from SlicerPrepAblation.core.errors import InputError

EM_PIXELS = 64
LINE_PIXELS = 88
_FONT_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.fonts", "~/.local/share/fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("${WINDIR}/Fonts", "${LOCALAPPDATA}/Microsoft/Windows/Fonts"),
)
_PREFERRED = r"dejavusans|arial( unicode)?|segoeui|notosans\w*-regular"
# These have a box or a symbol for letters that they lack.
_MISLEADING = r"lastresort|symbol|ding|d050000l"
_UNASSIGNED = "\U0010fffd"
# From Hebrew to Myanmar, and Khmer and Mongolian: letters that join, reorder or run from right to left.
_SHAPED = "[\u0590-\u109f\u1780-\u18af\ufb1d-\ufdff\ufe70-\ufeff]"


def lettered(text: str, width_ems: float) -> Image.Image:
    """Draw text as white on black, in lines no wider than given. What can't be drawn rightly is refused."""
    needs_shaping = re.search(_SHAPED, text) or any(unicodedata.category(letter).startswith("M") for letter in text)
    if needs_shaping and not features.check("raqm"):
        raise _unprintable(
            text, "this computer lacks the library FriBiDi, which joins and orders its letters. Install that"
        )
    letters = frozenset(letter for letter in text if unicodedata.category(letter)[0] not in "CZ")
    if not (path := next((path for path in _font_files() if _has_letters(path, letters)), None)):
        raise _unprintable(text, "no font on this computer has all of its letters. Install one, such as a Noto font")
    font = ImageFont.truetype(path, EM_PIXELS)
    lines = [line for paragraph in text.split("\n") for line in _wrapped(paragraph, font, width_ems * EM_PIXELS)]
    image = Image.new("L", (round(max(map(font.getlength, lines))) + 4, LINE_PIXELS * len(lines)))
    for at, line in enumerate(lines):
        ImageDraw.Draw(image).text((2, at * LINE_PIXELS + EM_PIXELS), line, 255, font, anchor="ls")
    return image


def _unprintable(text: str, remedy: str) -> InputError:
    """The error names the script and not the text, which may be a patient's name."""
    scripts = sorted({unicodedata.name(letter, "unknown").split()[0] for letter in text if not letter.isascii()})
    return InputError(f"The PDF can't show text in {', '.join(scripts[:3])} script: {remedy}, or use the HTML report.")


def _wrapped(text: str, font: ImageFont.FreeTypeFont, width: float) -> list[str]:
    """Break a paragraph between words, and inside any word that is longer than a line."""
    lines = [""]
    for word in re.findall(r"\S+\s*", text):
        for piece in [word] if font.getlength(word) <= width else word:
            is_mark = unicodedata.category(piece[0]).startswith("M")
            if lines[-1] and not is_mark and font.getlength(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


@functools.cache
def _font_files() -> list[Path]:
    folders = (Path(os.path.expandvars(folder)).expanduser() for folder in _FONT_FOLDERS)
    files = (
        path for folder in folders for path in folder.rglob("*") if path.suffix.lower() in (".ttf", ".otf", ".ttc")
    )

    def rank(path: Path) -> tuple:
        name = path.stem.lower()
        return not re.fullmatch(_PREFERRED, name), bool(re.search("bold|italic|oblique|thin|light", name)), name

    return sorted((path for path in files if not re.search(_MISLEADING, path.stem.lower())), key=rank)


@functools.lru_cache(maxsize=4096)
def _has_letters(path: Path, letters: frozenset[str]) -> bool:
    """Tell whether a font draws each letter otherwise than it draws a character that it lacks."""
    with suppress(OSError):
        font = ImageFont.truetype(path, 24, layout_engine=ImageFont.Layout.BASIC)
        lacking = bytes(font.getmask(_UNASSIGNED))
        return all(bytes(font.getmask(letter)) not in (lacking, b"") for letter in sorted(letters, reverse=True))
    return False
