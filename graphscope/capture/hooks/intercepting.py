"""Lets a block look at, or change, the calls that unchanged code makes of a hooked function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Intercept:
    """A call of the function goes to `around(function, *args, **kwargs)`.

    Recordings see what `around` calls. Calls that are made inside `around` do not come to it again.
    """

    module: str
    path: str
    """Both are as the function's Hook has them."""
    around: Callable[..., Any]
