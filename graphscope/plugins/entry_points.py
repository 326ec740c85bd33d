"""Finds the entry points that installed packages have for graphscope, and loads them."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Generic, TypeVar

from graphscope.plugins.guard import PackageError, code_of

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BACKENDS = "graphscope.backends"
RULES = "graphscope.rules"

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Entry:
    package: str
    point: "EntryPoint"


@dataclass(frozen=True, slots=True)
class Loaded(Generic[T]):
    records: tuple[T, ...] = ()
    gaps: tuple[str, ...] = ()
    """One for each entry point, or item of one, that failed."""


def packages_with(group: str) -> tuple[str, ...]:
    """It imports none of them."""
    return tuple(dict.fromkeys(entry.package for entry in _entries(group, _search_path()).records))


def load(group: str, convert: Callable[[Entry, object], T]) -> Loaded[T]:
    """An entry point names one object or a list of them. `convert` raises for a wrong one.

    Each call imports anew, so a module that was mended or reloaded counts as it is now.
    """
    entries = _entries(group, _search_path())
    records: list[T] = []
    gaps = list(entries.gaps)
    for entry in entries.records:
        what = f"loading the {group} entry {entry.point.name}"
        try:
            with code_of(entry.package, what):
                named = entry.point.load()
                items = list(named) if isinstance(named, list | tuple) else [named]
        except PackageError as error:
            gaps.append(str(error))
            continue
        for item in items:
            try:
                with code_of(entry.package, what):
                    records.append(convert(entry, item))
            except PackageError as error:
                gaps.append(str(error))
    return Loaded(tuple(records), tuple(gaps))


def _search_path() -> tuple[tuple[str, int], ...]:
    """Each folder of `sys.path` with its time of change, which installing a package moves."""
    folders = []
    for folder in sys.path:
        try:
            folders.append((os.path.abspath(folder), os.stat(folder or ".").st_mtime_ns))
        except (OSError, TypeError, ValueError):
            continue
    return tuple(folders)


@lru_cache(maxsize=2)
def _entries(group: str, _path: object) -> Loaded[Entry]:
    """Reads each package alone, since `entry_points()` raises for all if one file is damaged."""
    from importlib.metadata import distributions  # It would slow down `import graphscope`.

    by_package: dict[str, list[Entry]] = {}
    gaps = []
    for distribution in distributions():
        try:
            if group not in (distribution.read_text("entry_points.txt") or ""):
                continue
            package = distribution.name or "with no name"
        except Exception:  # noqa: BLE001 - nothing says that it has to do with graphscope
            continue
        try:
            with code_of(package, "reading the entry points"):
                points = distribution.entry_points.select(group=group)
                # As for imports, the first copy on the path counts.
                by_package.setdefault(package, [Entry(package, point) for point in points])
        except PackageError as error:
            gaps.append(str(error))
    entries = [entry for package in sorted(by_package) for entry in by_package[package]]
    return Loaded(tuple(entries), tuple(gaps))
