"""Numbers the records of a page, so that equal ones are stored once, and packs them."""

import gzip
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from operator import sub

# ASCII keeps a record on one line, and lets a lone surrogate in a user's text survive.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
ALL_NUMBERS = re.compile(r"([1-9][0-9]{0,8})")
NUMBERED_NAMES = re.compile(r"([1-9](?<=[_.].)[0-9]{0,8})")
"""A number after `_` or `.`. A pattern that begins by looking behind would be tried everywhere."""


class Pool:
    """Records of one kind; widgets/src/offline/pool.ts reads them."""

    def __init__(self, numbers: re.Pattern[str] | None = None) -> None:
        self._pattern = numbers
        self._records: dict[str, int] = {}

    def add(self, record: object) -> int:
        """Gives the record's number."""
        return self._records.setdefault(_encode(record), len(self._records))

    def packed(self) -> str:
        """The layers of a model differ in little but numbers, and those go up evenly.

        So a record is stored as its text without the numbers, which many share, and as how far
        each number is from that of the last such record.
        """
        templates: dict[str, int] = {}
        last_numbers: dict[str, list[int]] = {}
        stream: list[int] = []
        for record in self._records:
            # Splitting by a group gives the texts and the numbers in turns.
            pieces = self._pattern.split(record) if self._pattern else [record]
            template = "\n".join(pieces[::2])
            numbers = list(map(int, pieces[1::2]))
            stream.append(templates.setdefault(template, len(templates)))
            if template in last_numbers:
                stream += map(sub, numbers, last_numbers[template])
            else:
                stream += numbers
            last_numbers[template] = numbers
        return packed({"templates": list(templates), "stream": stream})


def differences(numbers: Sequence[int]) -> list[int]:
    """Neighbouring nodes mostly have neighbouring records, so this compresses far better."""
    return list(map(sub, numbers, (0, *numbers)))


def packed(data: object) -> str:
    """Base64 keeps users' text out of the HTML parser's sight."""
    return b64encode(gzip.compress(_encode(data).encode(), 6, mtime=0)).decode()
