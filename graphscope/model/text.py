"""Makes a user's text fit to keep and to show."""

import re

MAX_TEXT = 8000
PROCESS_ENDED = "the process ended while this step ran"
"""The message of a crashed step's Failure."""


def shortened(text: str, most: int = MAX_TEXT) -> str:
    """Leaves out the middle of a text that is longer than `most`."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}… {len(text) - 2 * half} more characters …{text[-half:]}"


def visible(text: str) -> str:
    """Writes control characters, which a terminal acts on and XML cannot hold, as Python would."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def visible_lines(text: str) -> str:
    """As `visible`, but it keeps line breaks and tabs."""
    return re.sub(r"[^\n\t]+", lambda piece: visible(piece[0]), text)
