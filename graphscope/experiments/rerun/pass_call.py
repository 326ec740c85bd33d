"""One call of a pass, with private copies of all that it reads."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.frontends.passes import pass_behind
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.execute.inputs import Inputs
from graphscope.execute.weights import programs_held_by
from graphscope.experiments.copier import Copier
from graphscope.experiments.rerun.context import Context
from graphscope.model import GraphscopeError, Kind


@dataclass(frozen=True, eq=False)
class PassCall:
    name: str
    kind: Kind
    traits: tuple[str, ...]
    callee: str
    """The import path of the pass's class or function."""
    function: Callable[..., Any] | None
    """None for a `gs.step` block, which cannot be called again."""
    args: tuple[Any, ...]
    """For a method, with its object first."""
    kwargs: Mapping[str, Any]
    target: Any
    """The Graph, GraphModule, ExportedProgram or manager that the pass works on."""
    program: ExportedProgram | None
    """It holds the weights. Inside a pass manager, its own graph may be an earlier one."""
    inputs: Inputs | str
    """Or why they are unknown. If there is no `program`, a value for every placeholder."""
    context: Context
    other_inputs: tuple[Inputs, ...] = ()
    """The other calls that the step was checked on, likewise."""

    @property
    def live(self) -> LiveGraph:
        live = live_graph_of(self.target)
        if live is None:
            raise GraphscopeError(f"{self.name} was given several graphs; keep a pass inside it")
        return live

    @property
    def module(self) -> fx.GraphModule:
        module = self.live.module
        if not isinstance(module, fx.GraphModule):
            raise GraphscopeError(f"{self.name} was given a graph that no GraphModule owns")
        return module

    @property
    def owner(self) -> Any:
        """The object whose method `function` is, or None."""
        if not self.args or self.args[0] is self.target:
            return None
        name = getattr(self.function, "__name__", "")
        return self.args[0] if hasattr(type(self.args[0]), name) else None

    @property
    def pass_(self) -> Any:
        """The object or the function that is the pass."""
        return pass_behind(self.function) if self.owner is None else self.owner

    def copy(self, copier: Copier | None = None) -> "PassCall":
        copier = copier or Copier()
        if not inspect.isroutine(self.pass_):
            copier.include(self.pass_)
        target, program = copier.copy((self.target, self.program))
        return replace(
            self,
            function=copier.copy(self.function),
            args=copier.copy(self.args),
            kwargs=copier.copy(self.kwargs),
            target=target,
            program=program,
            context=self.context.copied(copier),
        )

    def on(self, other: ExportedProgram | fx.GraphModule, inputs: Sequence[Any]) -> "PassCall":
        """The same call on another graph, which is not copied. `inputs` are flat."""
        program = other if isinstance(other, ExportedProgram) else None
        module = other.graph_module if isinstance(other, ExportedProgram) else other
        copier = Copier()
        copier.stand_in(self.module, module)
        copier.stand_in(self.module.graph, module.graph)
        if program is not None:
            for held in filter(None, (self.program, *programs_held_by(self.owner))):
                copier.stand_in(held, program)
                # Some passes are given a part of the program on its own.
                copier.stand_in(held.graph_signature, program.graph_signature)
                copier.stand_in(held.state_dict, program.state_dict)
                copier.stand_in(held.constants, program.constants)
        if (fake_mode := _fake_mode_of(self.module)) is not None:
            copier.stand_in(fake_mode, _fake_mode_of(module) or fake_mode)
        flat = Inputs(tuple(inputs), {})
        return replace(self.copy(copier), program=program, inputs=flat, other_inputs=())

    def run(self) -> Any:
        """Calls the pass, which may edit these copies. Nothing is recorded."""
        function = self.require_function()
        return self.context.run(lambda: function(*self.args, **self.kwargs))

    def require_function(self) -> Callable[..., Any]:
        if self.function is None:
            raise GraphscopeError(
                f"{self.name} is a block of code, which cannot be run again. "
                "Give rerun() a function of the GraphModule that does the same"
            )
        return self.function


def _fake_mode_of(module: fx.GraphModule) -> Any:
    for node in module.graph.nodes:
        for leaf in pytree.tree_leaves(node.meta.get("val", node.meta.get("example_value"))):
            if isinstance(leaf, FakeTensor):
                return leaf.fake_mode
    return None
