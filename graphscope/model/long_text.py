"""Bounds a text by cutting out its middle."""

MAX_TEXT = 8000
CUT = r"… \d+ more characters …"
"""The pattern of what `shortened` puts in place of the middle."""


def shortened(text: str, most: int = MAX_TEXT) -> str:
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}… {len(text) - 2 * half} more characters …{text[-half:]}"
