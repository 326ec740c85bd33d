"""Words for errors and reprs."""

from collections.abc import Iterable
from difflib import get_close_matches

from graphscope.analysis.wording import counted
from graphscope.model import Counts, NotFoundError


def not_found(what: str, name: object, known: Iterable[str]) -> NotFoundError:
    """`no step named 'X'`, with the nearest names."""
    names = list(dict.fromkeys(known))
    wanted = str(name)
    containing = [other for other in names if wanted and wanted.lower() in other.lower()]
    near = list(dict.fromkeys([*sorted(containing, key=len), *get_close_matches(wanted, names)]))
    if near:
        hint = f"did you mean {' or '.join(map(repr, near[:3]))}?"
    elif names:
        hint = f"there are {', '.join(map(repr, names[:5]))}{', …' if len(names) > 5 else ''}"
    else:
        hint = f"there are no {what}s"
    return NotFoundError(f"no {what} named {name!r}; {hint}")


def signs(counts: Counts) -> str:
    parts = (("+", counts.added), ("−", counts.removed), ("~", counts.changed))
    nodes = " ".join(f"{sign}{number}" for sign, number in parts if number)
    return nodes or (f"{counted(counts.edges, 'edge')} changed" if counts else "no change")
