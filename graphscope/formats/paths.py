"""Paths as users give them, and as messages name them."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from graphscope.model import GraphscopeError

StrPath: TypeAlias = str | os.PathLike[str]


def expanded(path: StrPath) -> Path:
    """`path` with `~` resolved."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise GraphscopeError(f"expected a file's path, got {type(path).__name__}")
    return Path(os.path.expanduser(os.fsdecode(path)))


def shown(path: StrPath) -> str:
    """`path` on one line, with nothing that a terminal would act on."""
    name = os.fsdecode(path)
    return name if name and name.isprintable() else repr(name)


def cause_of(error: Exception) -> str:
    """What the system said, without the error number and the path."""
    cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return cause[:1].lower() + cause[1:]


def for_rank(path: StrPath) -> StrPath:
    """Under `torchrun`, `trace.rank1.gscope` for `trace.gscope`, unless the name has the rank."""
    rank = os.environ.get("RANK", "")
    world_size = os.environ.get("WORLD_SIZE", "")
    if not (rank.isdecimal() and world_size.isdecimal()) or int(world_size) == 1:
        return path
    file = expanded(path)
    if file.exists() and not file.is_file():
        return path
    if _ranks_named(file.stem, int(world_size)) == {int(rank)}:
        return path
    return file.with_name(f"{file.stem}.rank{rank}{file.suffix}")


def _ranks_named(name: str, world_size: int) -> set[int]:
    """The ranks that may take the name for their own. If there are several, none of them can."""
    numbers = re.findall(r"(?i)rank[-_.]?(\d+)", name) or re.findall(r"\d+", name)
    return {int(number) for number in numbers if int(number) < world_size}
