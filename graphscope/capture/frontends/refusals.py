"""Records why a partitioner left each node out: in its own words, or as it was seen to happen."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.steps.failures import paths_by_id
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Graph, Refusal
from graphscope.model.text import shortened
from graphscope.plugins.backend import Backend
from graphscope.plugins.guard import PackageError, code_of
from graphscope.plugins.registry import backends

NO_CONFIG = "the partitioner has no config for this operator"
NOT_ASKED = "the partitioner checked no op in this branch"
FAILED_CONSTRAINTS = "the partitioner's constraint check said no"
UNSUPPORTED = "the partitioner's support check said no"
DROPPED = "accepted, then dropped with its partition (inferred)"


@dataclass(eq=False)
class Tagging(Handler):
    """What is seen of a partitioner while it chooses its nodes, which are given by their ids."""

    tree: StepTree
    has_configs: bool = False
    """The partitioner asks one config for each operator that it knows, and no other check."""
    reasons: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The partitioner's own words."""
    verdicts: dict[int, str] = field(default_factory=dict)
    """What was seen to happen."""

    def add_reason(self, node: fx.Node, reason: str) -> None:
        reasons = self.reasons[self.tree.lineage.id_of(node)]
        if shortened(reason) not in reasons:
            reasons.append(shortened(reason))

    def record_reasons(self, index: int, taken_tags: set[str]) -> None:
        """Puts them on that step. A node that one check refused may be taken in a pattern."""
        step = self.tree.draft.steps[index]
        if step.after is None:
            return
        ids = {path: id_ for id_, path in paths_by_id(step.after).items()}
        refusals: list[Refusal] = []
        verdicts: list[Refusal] = []
        looked_into = {path.rpartition("/")[0] for path in ids if ids[path] in self.verdicts}
        for prefix, name in _ops_left_out(step.after, taken_tags):
            path = prefix + name
            id_ = ids.get(path)
            if id_ in self.reasons:
                refusals += [Refusal(path, reason) for reason in self.reasons[id_]]
            elif id_ in self.verdicts:
                verdicts.append(Refusal(path, self.verdicts[id_]))
            elif self.has_configs and step.error is None:
                is_unseen = prefix and prefix.removesuffix("/") not in looked_into
                verdicts.append(Refusal(path, NOT_ASKED if is_unseen else NO_CONFIG))
        self.tree.draft.amend(index, refusals=tuple(refusals), verdicts=tuple(verdicts))


def _ops_left_out(graph: Graph, taken_tags: set[str]) -> Iterator[tuple[str, str]]:
    for prefix, level in graph.graphs():
        if level.lowered:
            continue
        for node in level.nodes:
            if node.operator and node.tag not in taken_tags:
                yield prefix, node.name


# Reasons that a backend gives to a function


def note_refusal(tree: StepTree, call: HookedCall) -> None:
    """For ExecuTorch's own reporters."""
    tagging = tree.calls.around(Tagging)
    if tagging is not None and isinstance(call["node"], fx.Node):
        tagging.add_reason(call["node"], str(call["reason"]))


def note_own_refusal(tree: StepTree, call: HookedCall) -> None:
    """For a backend's `report(node, reason)`, or a `log(reason)` inside its support check."""
    tagging = tree.calls.around(Tagging)
    node = node_among_arguments(call)
    if node is None and (check := tree.calls.around(_Check)):
        node = check.node
    if tagging is not None and node is not None:
        hook = call.function.hook
        places = tree.state(_ReasonPlaces)
        with places.reading(tree, places.hooks.get((hook.module, hook.path), "")):
            tagging.add_reason(node, str(_reason_among_arguments(call)))


def _reason_among_arguments(call: HookedCall) -> object:
    """It may stand before or after the node, and need not be a string."""
    if "reason" in call.kwargs:
        return call.kwargs["reason"]
    values = call.values[1:] if call.function.is_method else call.values
    others = [value for value in values if not isinstance(value, fx.Node)]
    strings = [value for value in others if isinstance(value, str)]
    if not others:
        raise TypeError(f"{call.function.hook.path} was given no reason")
    return (strings or others)[-1]


def node_among_arguments(call: HookedCall) -> fx.Node | None:
    return next((value for value in call.values if isinstance(value, fx.Node)), None)


# Checks of single nodes


def begin_constraints(tree: StepTree, call: HookedCall) -> Request | None:
    return _request_check(tree, call, FAILED_CONSTRAINTS)


def begin_support(tree: StepTree, call: HookedCall) -> Request | None:
    """After its configs have chosen, a partitioner's support check only repeats their choice."""
    tagging = tree.calls.around(Tagging)
    if tagging is not None and tagging.has_configs:
        return None
    return _request_check(tree, call, UNSUPPORTED)


def _request_check(tree: StepTree, call: HookedCall, verdict: str) -> Request | None:
    """Only the outermost check counts: one may be a chain of others."""
    tagging = tree.calls.around(Tagging)
    node = node_among_arguments(call)
    if tagging is None or node is None or tree.calls.around(_Check):
        return None
    return CallRequest(_Check(tagging, call.instance, node, verdict))


class _ReasonPlaces:
    """Where the Backend records say that reasons are found, as of this recording."""

    def __init__(self) -> None:
        self.logging_modules: set[str] = set()
        self.tables: dict[str, Backend] = {}
        """By the module of a support check, the record that has its tables."""
        self.hooks: dict[tuple[str, str], str] = {}
        """The package of each refusal hook."""
        self._failed: set[str] = set()
        for backend in backends():
            self.logging_modules.update(backend.logs_refusals_in)
            self.tables.update(dict.fromkeys(backend.keeps_refusals_at, backend))
            self.hooks.update(dict.fromkeys(backend.refusal_hooks, backend.package))

    @contextmanager
    def reading(self, tree: StepTree, package: str) -> Iterator[None]:
        """A package's first failure is a gap. It would fail again for each node."""
        try:
            with code_of(package, "reading a refusal"):
                yield
        except PackageError as error:
            if package not in self._failed:
                self._failed.add(package)
                tree.add_gap(str(error))


class _Check(Handler):
    """One question to a support check or to a config: is this node supported?"""

    def __init__(self, tagging: Tagging, checker: Any, node: fx.Node, verdict_if_no: str) -> None:
        self.node = node
        self._tagging = tagging
        self._checker = checker
        self._verdict_if_no = verdict_if_no
        self._module = type(checker).__module__
        self._places = tagging.tree.state(_ReasonPlaces)
        self._said: list[str] = []
        self._below_level: list[str] = []
        """What a logger's level kept quiet. It counts only if nothing else was said."""
        self._undo = ExitStack()

    def began(self) -> None:
        if self._module in self._places.logging_modules:
            self._listen_to(vars(sys.modules[self._module]))

    def returned(self, result: Any) -> None:
        id_ = self._tagging.tree.lineage.id_of(self.node)
        if result:
            self._tagging.verdicts[id_] = DROPPED  # It counts only if the node stays outside.
            return
        self._tagging.verdicts[id_] = self._verdict_if_no
        for reason in (*(self._said or self._below_level), self._kept_reason()):
            if reason:
                self._tagging.add_reason(self.node, " ".join(reason.split()))

    def clean_up(self) -> None:
        self._undo.close()

    def _kept_reason(self) -> str | None:
        backend = self._places.tables.get(self._module)
        if backend is None:
            return None
        with self._places.reading(self._tagging.tree, backend.package):
            for table in backend.keeps_refusals_at[self._module]:
                if hasattr(self._checker, table.attribute):
                    reason = table.reason(getattr(self._checker, table.attribute), self.node)
                    return None if reason is None else str(reason)
            name = type(self._checker).__name__
            raise AttributeError(f"{name} keeps its reasons in another place")
        return None

    def _listen_to(self, module_globals: dict[str, Any]) -> None:
        """Hears what the module prints or logs, and lets all of it through."""

        def printing(*words: object, **options: Any) -> None:
            self._said.append(" ".join(map(str, words)))
            print(*words, **options)

        if "print" not in module_globals:
            module_globals["print"] = printing
            self._undo.callback(module_globals.pop, "print")
        loggers = {value for value in module_globals.values() if _is_logger(value)}
        for logger in loggers:
            self._listen_to_logger(logger)

    def _listen_to_logger(self, logger: logging.Logger) -> None:
        """A logger makes no record below its level. Such a record is made here, and dropped."""
        is_enabled_for = logger.isEnabledFor

        def logged(record: logging.LogRecord) -> bool:
            is_enabled = is_enabled_for(record.levelno)
            with suppress(Exception):  # logging raises nothing for a bad format either.
                heard = self._said if is_enabled else self._below_level
                heard.append(record.getMessage())
            return is_enabled

        logger.filters.insert(0, logged)
        self._undo.callback(logger.removeFilter, logged)
        if "isEnabledFor" not in vars(logger):
            vars(logger)["isEnabledFor"] = lambda level: True
            self._undo.callback(vars(logger).pop, "isEnabledFor")


def _is_logger(value: object) -> bool:
    # `isinstance` would read `__class__`, which wakes a lazy module.
    return issubclass(type(value), logging.Logger)
