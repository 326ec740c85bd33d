"""Words for errors and reprs."""

from collections.abc import Iterable
from difflib import get_close_matches

from graphscope.analysis.wording import counted
from graphscope.model import Counts, NotFoundError

_MOST_NEAR = 3
_MOST_LISTED = 5


def not_found(what: str, name: object, known: Iterable[str]) -> NotFoundError:
    """`no step named 'X'`, with the nearest names."""
    names = list(dict.fromkeys(known))
    if near := _near(str(name), names):
        hint = f"did you mean {' or '.join(map(repr, near[:_MOST_NEAR]))}?"
    elif names:
        hint = f"there are {', '.join(map(repr, names[:_MOST_LISTED]))}"
        if len(names) > _MOST_LISTED:
            hint += ", …"
    else:
        hint = f"there are no {what}s"
    return NotFoundError(f"no {what} named {name!r}; {hint}")


def _near(wanted: str, names: list[str]) -> list[str]:
    """The names that contain the wanted one, shortest first, and then those that resemble it."""
    if not wanted:
        return []
    containing = sorted((name for name in names if wanted.lower() in name.lower()), key=len)
    return list(dict.fromkeys([*containing, *get_close_matches(wanted, names)]))


def signs(counts: Counts) -> str:
    """The size of a diff in short: `+2 −1 ~3`."""
    by_sign = {"+": counts.added, "−": counts.removed, "~": counts.changed}
    if parts := [f"{sign}{number}" for sign, number in by_sign.items() if number > 0]:
        return " ".join(parts)
    if counts.edges > 0:
        return f"{counted(counts.edges, 'edge')} changed"
    return "no change"
