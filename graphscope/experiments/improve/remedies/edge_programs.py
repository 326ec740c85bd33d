"""Finds the moment of a lowering at which the user's passes are done and no partitioner has run."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.experiments.improve.lowering import EXECUTORCH_PROGRAM


def before_partitioning(prepare: Callable[[Any], Any]) -> tuple[Intercept, ...]:
    """The lowering goes on with `prepare(edge)` in place of each such EdgeProgramManager.

    `to_edge_transform_and_lower` calls these methods too, whatever form its passes have.
    """
    is_past: WeakSet[Any] = WeakSet()
    replacements: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def prepared(edge: Any) -> Any:
        if edge not in is_past:
            # Passes edit in place, so an edge program that is lowered twice gets them once.
            replacement = prepare(edge)
            is_past.update((edge, replacement))
            if replacement is not edge:
                replacements[edge] = replacement
        return replacements.get(edge, edge)

    def to_backend(function: Callable[..., Any], edge: Any, *args: Any, **kwargs: Any) -> Any:
        lowered = function(prepared(edge), *args, **kwargs)
        is_past.add(lowered)
        return lowered

    def transform(function: Callable[..., Any], edge: Any, *args: Any, **kwargs: Any) -> Any:
        transformed = function(replacements.get(edge, edge), *args, **kwargs)
        if edge in is_past:
            is_past.add(transformed)
        return transformed

    def to_executorch(function: Callable[..., Any], edge: Any, *args: Any, **kwargs: Any) -> Any:
        return function(prepared(edge), *args, **kwargs)

    return tuple(
        Intercept(EXECUTORCH_PROGRAM, f"EdgeProgramManager.{around.__name__}", around)
        for around in (to_backend, transform, to_executorch)
    )
