"""Measures, shortens and escapes text, without a font at hand."""

import re
import unicodedata
from functools import lru_cache
from html import escape
from math import ceil
from typing import NamedTuple

from graphscope.model.text import visible


class Font(NamedTuple):
    size: float
    mono: bool = False


PAD = 10
"""Between a box's edge and its text."""
TITLE = Font(13)
HEADER = Font(12)
PLAIN = Font(11)
CODE = Font(10.5, mono=True)

# In ems, rounded up from bold Arial, with which Helvetica and Liberation Sans share their metrics.
_LETTERS_BY_WIDTH = {
    0.29: " ijlI,./\\'|·",
    0.34: "!():;[]`ft-",
    0.4: "r*{}",
    0.56: 'aceksvxyzJ0123456789_#$"',
    0.62: "bdghnopquFLTZ?+<=>~^−×",
    0.73: "EPSVXY&ABCDHKNRU",
    0.78: "GOQw",
    0.89: "Mm%",
    1.0: "W@…→",
}
_EMS = {letter: em for em, letters in _LETTERS_BY_WIDTH.items() for letter in letters}
_MONO_EM = 0.61
_FOREIGN_EM = 1.1
_EMOJI_EM = 1.4
_SLACK = 1.04
_NOT_XML = re.compile(r"[\0-\x08\v\f\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@lru_cache(maxsize=8192)
def width(text: str, font: Font) -> int:
    """An upper bound on the width that a viewer's font gives the text."""
    if font.mono and text.isascii():
        return ceil(len(text) * _MONO_EM * font.size)
    return ceil(sum(_em(letter, font) for letter in text) * font.size)


def _em(letter: str, font: Font) -> float:
    if letter in _EMS:
        return _MONO_EM if font.mono else _EMS[letter] * _SLACK
    wide = unicodedata.category(letter) == "So" or ord(letter) > 0xFFFF
    return _EMOJI_EM if wide else _FOREIGN_EM


def short(text: str, most: int) -> str:
    """At most that many visible characters. The middle goes, since names differ at their ends."""
    if len(text) > 2 * most:
        text = text[:most] + text[-most:]
    text = visible(text)
    if len(text) <= most:
        return text
    end = (most - 1) * 2 // 5
    return f"{text[: most - 1 - end]}…{text[-end:]}"


@lru_cache(maxsize=4096)
def xml(text: str) -> str:
    return escape(visible(text), quote=False)


def attribute(text: str) -> str:
    """Keeps `text` exactly, but for the characters that XML has no way to write."""
    kept = escape(_NOT_XML.sub(lambda match: visible(match.group()), text))
    if kept.isprintable():
        return kept
    return "".join(letter if letter.isprintable() else f"&#{ord(letter)};" for letter in kept)
