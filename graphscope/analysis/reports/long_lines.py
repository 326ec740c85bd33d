"""Shortens the two long lines of a changed node, so that what differs between them stays."""

import re
from difflib import SequenceMatcher

_HEAD = 60
"""The characters that are kept of a line's beginning, which names the node."""
_AROUND = 40
"""Those that are kept on each side of a difference."""


def shortened_pair(old: str, new: str, most: int) -> tuple[str, str]:
    """It leaves out what the two have in common, and then the end of a line that is still long."""
    if max(len(old), len(new)) <= most:
        return old, new
    old_words, new_words = (re.findall(r"\w+\W*|\W+", line) for line in (old, new))
    matcher = SequenceMatcher(a=old_words, b=new_words)
    short_old = short_new = ""
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        in_old = "".join(old_words[old_start:old_end])
        in_new = "".join(new_words[new_start:new_end])
        if tag == "equal":
            in_old = in_new = _without_middle(in_old, _AROUND if short_old else _HEAD)
        short_old += in_old
        short_new += in_new
    return _without_end(short_old, 2 * most), _without_end(short_new, 2 * most)


def _without_middle(text: str, head: int) -> str:
    return min(text, f"{text[:head]} … {text[-_AROUND:]}", key=len)


def _without_end(line: str, most: int) -> str:
    return line if len(line) <= most else f"{line[:most]} …"
