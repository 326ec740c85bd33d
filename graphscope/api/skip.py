"""`skip`: the context manager that leaves passes out."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import TracebackType
from typing import TYPE_CHECKING, TypeAlias

from graphscope.analysis.facts.passes import skip_note
from graphscope.analysis.wording import listed
from graphscope.api.exception_notes import add_note
from graphscope.api.naming import not_found
from graphscope.model import GraphscopeError
from graphscope.model.errors import NotFoundError

if TYPE_CHECKING:
    from graphscope.capture.hooks.skipping import Skip

Name: TypeAlias = str | Callable[..., object]


class _SkipBlock(AbstractContextManager[None, None]):
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._entered: list[Skip] = []

    def __enter__(self) -> None:
        from graphscope.capture.hooks import install
        from graphscope.capture.hooks.skipping import Skip
        from graphscope.capture.recorder import all_hooks

        block = Skip(self._names)
        try:
            install.attach_skip(block, all_hooks())
        except BaseException:
            install.detach_skip(block)
            raise
        self._entered.append(block)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        from graphscope.capture.frontends import compile_caches
        from graphscope.capture.hooks import install

        block = self._entered.pop()
        install.detach_skip(block)
        compile_caches.forget(block.compiled)
        if error is None:
            _require_all_skipped(block)
        elif isinstance(error, Exception):
            note_skipped(error, list(block.skipped))


def note_skipped(error: Exception, names: list[str]) -> None:
    if names and not isinstance(error, GraphscopeError):
        add_note(error, skip_note(names))


def _require_all_skipped(block: "Skip") -> None:
    complaints = [_complaint(block, name) for name in block.unused_names]
    if complaints:
        raise NotFoundError("\n".join(complaints))


def _complaint(block: "Skip", name: str) -> str:
    if name in block.others:
        refusal = (
            f"gs.skip cannot leave out {name!r}, which ran as usual: it is no pass, or what "
            "follows needs its result."
        )
        if inside := list(block.others[name]):
            return f"{refusal} You can skip a pass that ran inside it: {listed(inside)}."
        return f"{refusal} No pass ran inside it either, so take that name out."
    if not block.passes:
        return f"gs.skip found no pass named {name!r}: no pass ran inside the block, in its thread."
    return f"gs.skip found {not_found('pass', name, sorted(block.passes))}"


def skip(*names: Name | Iterable[Name]) -> AbstractContextManager[None]:
    """Inside the `with` block, the passes of these names leave the graph as it is.

    A name is that of a step, as `trace.find` takes it, or the `callee` of a row of `trace.passes`.
    A class or a function stands for its name, and a list for the names in it.
    This works with or without a recording.
    As the block ends, it raises if one of the names was that of no pass that ran.
    """
    if not names:
        raise GraphscopeError('gs.skip needs the name of a pass, as in gs.skip("MyPass")')
    given: list[object] = []
    for name in names:
        if isinstance(name, Iterable) and not isinstance(name, str | bytes):
            given += name
        else:
            given.append(name)
    return _SkipBlock(tuple(dict.fromkeys(map(_name_of, given))))


def _name_of(given: object) -> str:
    if inspect.isclass(given) or inspect.isfunction(given):
        return given.__name__
    if isinstance(given, str) and given:
        return given
    advice = f"; pass its class, {type(given).__name__}" if callable(given) else ""
    raise GraphscopeError(
        f"gs.skip takes a pass's class, or its name as a non-empty string, not {given!r}{advice}"
    )
