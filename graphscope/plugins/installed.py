"""Holds the Backend records of installed packages, as they were when last loaded."""

import importlib
from dataclasses import replace

from graphscope.model import GraphscopeError
from graphscope.model.backend import BackendFacts, QuantMeta
from graphscope.plugins import entry_points
from graphscope.plugins.backend import Backend
from graphscope.plugins.entry_points import Entry, Loaded

_loaded: Loaded[Backend] | None = None


def load_backends() -> Loaded[Backend]:
    """Looks for packages anew. A recording does so as it begins, and so does reading a `.pte`."""
    global _loaded
    _loaded = entry_points.load(entry_points.BACKENDS, _registered)
    return _loaded


def installed_backends() -> Loaded[Backend]:
    """This is cheap enough to ask for each node."""
    return _loaded or load_backends()


def facts_of(loaded: Loaded[Backend]) -> tuple[BackendFacts, ...]:
    return tuple(backend.facts() for backend in loaded.records)


def installed_quant_meta() -> tuple[QuantMeta, ...]:
    return tuple(meta for backend in installed_backends().records for meta in backend.quant_meta)


def _registered(entry: Entry, given: object) -> Backend:
    if not isinstance(given, Backend):
        raise GraphscopeError(f"it must name a gs.Backend or a list of them, not {given!r}")
    for module in given.kernels.values():
        importlib.import_module(module)  # Later, its exception would not name the package.
    return replace(given, package=entry.package)
