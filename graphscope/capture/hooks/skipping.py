"""Decides which hooked calls a `gs.skip` block leaves out. It reads no graph."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from graphscope.capture.hooks.hook import HookedCall, Pass, Role, Runner, import_path


@dataclass(eq=False)
class Skip:
    """One `gs.skip` block, and what has run inside it so far."""

    names: Collection[str]
    thread: int = field(default_factory=threading.get_ident)
    skipped: dict[str, None] = field(default_factory=dict)
    """The names of the passes that it has left out, in order."""
    used_names: set[str] = field(default_factory=set)
    runs: int = 0
    """How many passes have been called."""
    passes: dict[str, int] = field(default_factory=dict)
    """By the name of each that it could have left out, the number of its latest run."""
    others: dict[str, dict[str, None]] = field(default_factory=dict)
    """By the name of what else has run, the names of the passes that ran inside that."""
    compiled: set[CodeType] = field(default_factory=set)
    """The frames that Dynamo was given."""
    has_ended: bool = False
    """An asyncio task that was made inside the block may outlive it."""

    @property
    def unused_names(self) -> list[str]:
        return [name for name in self.names if name not in self.used_names]

    def leaves_out(self, pass_: Pass) -> bool:
        """A method's step, such as `XNNPACKQuantizer.annotate`, also goes by its last part."""
        self.runs += 1
        self.passes[pass_.name] = self.runs
        its_names = pass_.name, pass_.name.rpartition(".")[2], pass_.callee
        asked = [name for name in its_names if name in self.names]
        if asked:
            self.used_names.update(asked)
            self.skipped[pass_.name] = None
        return bool(asked)

    def note_other(self, call: HookedCall, earlier_runs: int) -> None:
        """As a call ends that is no pass."""
        inside = []
        if self.runs > earlier_runs:
            inside = [name for name, run in self.passes.items() if run > earlier_runs]
        for name in _possible_names(call):
            self.others.setdefault(name, {}).update(dict.fromkeys(inside))


def role_of(call: HookedCall, running: Sequence[Role]) -> Role | None:
    """None for what is no pass, or is only a part of a pass that is running."""
    role = None
    if find_role := call.function.hook.role:
        # The function itself will complain of arguments that cannot be read.
        with suppress(Exception):
            role = find_role(call, running)
    if not isinstance(role, Pass):
        return role
    for outer in running:
        if isinstance(outer, Pass) and outer.callee_id == role.callee_id:
            return None
    return role


def _possible_names(call: HookedCall) -> list[str]:
    """A step is named after its function, or after the class whose method that is."""
    names = [call.name, call.function.callee]
    if call.function.is_method and call.args:
        names += [type(call.instance).__name__, import_path(call.instance)]
    return names


def stand_in_for(role: Role | None, skips: Sequence[Skip]) -> Callable[[], Any] | None:
    """What to call in place of a pass that is left out. Every block learns of the pass."""
    if not isinstance(role, Pass):
        return None
    asking = [skip for skip in skips if skip.leaves_out(role)]
    return role.unchanged if asking else None


def show_result(role: Role | None, result: Any) -> None:
    if isinstance(role, Runner) and role.returned is not None:
        with suppress(Exception):  # Then a pass is not found, which the block's end reports.
            role.returned(result)
