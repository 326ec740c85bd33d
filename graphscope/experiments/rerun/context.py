"""What a pass reads beside its arguments: context variables, torch's modes and Inductor's state."""

import contextvars
import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch._dispatch.python import enable_python_dispatcher

from graphscope.experiments.copier import Copier

T = TypeVar("T")
Variables = Mapping[contextvars.ContextVar[Any], Any]

_INDUCTOR_CONFIG = "torch._inductor.config"
_VIRTUALIZED = "torch._inductor.virtualized"
_UNSET = object()


@dataclass(frozen=True, eq=False)
class Context:
    variables: Variables = field(default_factory=dict)
    """Those that were set inside the recording, such as Arm's TOSA specification."""
    outer_variables: Variables = field(default_factory=dict)
    """Those from before it. They yield to later values: a notebook has its running cell in one."""
    grad_enabled: bool = True
    python_dispatcher: bool = False
    fake_mode: Any = None
    """The one that was entered, if any."""
    tracing: Any = None
    """The TracingContext, inside a compiler."""
    virtualized: Mapping[str, Any] = field(default_factory=dict)
    """What Inductor's `V` gave."""
    inductor_config: Mapping[str, Any] = field(default_factory=dict)

    def copied(self, copier: Copier) -> "Context":
        """With the fake modes of the graphs that `copier` has copied."""
        return replace(
            self,
            variables=_with_copied_values(self.variables, copier),
            outer_variables=_with_copied_values(self.outer_variables, copier),
            fake_mode=copier.copy(self.fake_mode),
            tracing=_with_fake_mode(self.tracing, copier),
            virtualized=_with_copied_values(self.virtualized, copier),
        )

    def run(self, work: Callable[[], T]) -> T:
        """The caller's own context is as it was afterwards."""

        def within() -> T:
            current = contextvars.copy_context()
            for variable, value in self.outer_variables.items():
                if variable not in current:
                    variable.set(value)
            for variable, value in self.variables.items():
                variable.set(value)
            with self._torch_state():
                return work()

        return contextvars.copy_context().run(within)

    @contextmanager
    def _torch_state(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(self.grad_enabled))
            if self.tracing is not None:
                stack.enter_context(torch._guards.tracing(self.tracing))
                stack.enter_context(torch._dynamo.utils.get_metrics_context())
            if self.inductor_config:
                stack.enter_context(_as_inductor_had_it(self.inductor_config, self.virtualized))
            if self.python_dispatcher:
                stack.enter_context(enable_python_dispatcher())
            stack.enter_context(self.fake_mode or nullcontext())
            yield


def current_context(at_start: contextvars.Context) -> Context:
    """`at_start` has the context variables as the recording began."""
    variables, outer_variables = {}, {}
    for variable, value in contextvars.copy_context().items():
        if at_start.get(variable, _UNSET) is value:
            outer_variables[variable] = value
        else:
            variables[variable] = value
    context = Context(
        variables,
        outer_variables,
        grad_enabled=torch.is_grad_enabled(),
        python_dispatcher=torch._C._dispatch_tls_is_dispatch_key_included(
            torch._C.DispatchKey.PythonDispatcher
        ),
        fake_mode=torch._guards.active_fake_mode(),
        tracing=torch._guards.TracingContext.try_get(),
    )
    if context.tracing is None or _VIRTUALIZED not in sys.modules:
        return context
    config = sys.modules[_INDUCTOR_CONFIG]
    return replace(
        context,
        virtualized=dict(vars(sys.modules[_VIRTUALIZED].threadlocal)),
        inductor_config={key: getattr(config, key) for key in config._config},
    )


@contextmanager
def _as_inductor_had_it(
    settings: Mapping[str, Any], virtualized: Mapping[str, Any]
) -> Iterator[None]:
    config = sys.modules[_INDUCTOR_CONFIG]
    changed = {key: value for key, value in settings.items() if getattr(config, key) is not value}
    handlers = vars(sys.modules[_VIRTUALIZED].threadlocal)
    earlier = dict(handlers)
    try:
        handlers.update(virtualized)
        with config.patch(changed):
            yield
    finally:
        handlers.clear()
        handlers.update(earlier)


def _with_copied_values(values: Mapping[T, Any], copier: Copier) -> dict[T, Any]:
    return {key: copier.known(value) for key, value in values.items()}


def _with_fake_mode(tracing: Any, copier: Copier) -> Any:
    if tracing is None:
        return None
    twin = copy.copy(tracing)
    twin.fake_mode = copier.copy(tracing.fake_mode)
    return twin
