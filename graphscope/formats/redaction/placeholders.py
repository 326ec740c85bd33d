"""Gives the words that stand for a text that is left out."""

from collections import defaultdict


class Placeholders:
    """Equal texts in one place get one number, so a diff still shows which of them changed."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)

    def of(self, text: str, place: str) -> str:
        if not text:
            return text
        numbers = self._numbers[place]
        number = numbers.setdefault(str(text), len(numbers) + 1)
        return type(text)(f"<left out {number}>")
