"""Decides which hooked calls a `gs.skip` block leaves out. It reads no graph."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from graphscope.capture.hooks.hook import HookedCall, Pass, Role, Runner


@dataclass(eq=False)
class Skip:
    """One `gs.skip` block, and what has run inside it so far."""

    names: Collection[str]
    thread: int = field(default_factory=threading.get_ident)
    skipped: dict[str, None] = field(default_factory=dict)
    """The names of the passes that it has left out, in order."""
    passes: set[str] = field(default_factory=set)
    """The names of all that it could have left out."""
    others: set[str] = field(default_factory=set)
    """The names of what else has run."""
    compiled: set[CodeType] = field(default_factory=set)
    """The frames that Dynamo was given."""
    has_ended: bool = False
    """An asyncio task that was made inside the block may outlive it."""

    @property
    def unused_names(self) -> list[str]:
        unused = []
        for wanted in self.names:
            if not any(_is_called(name, wanted) for name in self.skipped):
                unused.append(wanted)
        return unused

    def leaves_out(self, name: str) -> bool:
        self.passes.add(name)
        if not any(_is_called(name, wanted) for wanted in self.names):
            return False
        self.skipped[name] = None
        return True


def _is_called(name: str, wanted: str) -> bool:
    """A method's step, such as `XNNPACKQuantizer.annotate`, also goes by its last part."""
    return wanted in (name, name.rpartition(".")[2])


def role_of(call: HookedCall, skips: Sequence[Skip], running: Sequence[Role]) -> Role | None:
    """None for what is no pass, or is only a part of a pass that is running."""
    role = None
    if find_role := call.function.hook.role:
        # The function itself will complain of arguments that cannot be read.
        with suppress(Exception):
            role = find_role(call, running)
    if not isinstance(role, Pass):
        for skip in skips:
            skip.others.update(_possible_names(call))
        return role
    for outer in running:
        if isinstance(outer, Pass) and outer.callee_id == role.callee_id:
            return None
    return role


def _possible_names(call: HookedCall) -> list[str]:
    """A step is named after its function, or after the class whose method that is."""
    if call.function.is_method and call.args:
        return [call.name, type(call.instance).__name__]
    return [call.name]


def stand_in_for(role: Role | None, skips: Sequence[Skip]) -> Callable[[], Any] | None:
    """What to call in place of a pass that is left out. Every block learns of the pass."""
    if not isinstance(role, Pass):
        return None
    asking = [skip for skip in skips if skip.leaves_out(role.name)]
    return role.unchanged if asking else None


def show_result(role: Role | None, result: Any) -> None:
    if isinstance(role, Runner) and role.returned is not None:
        with suppress(Exception):  # Then a pass is not found, which the block's end reports.
            role.returned(result)
