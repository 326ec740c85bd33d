"""Exports the model once more. Like all here but `fixes.py`, it runs only in a forked child."""

import inspect
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram

from graphscope.capture.frontends.failed_export.blockers import blockers_of
from graphscope.capture.frontends.failed_export.call import ExportCall
from graphscope.capture.frontends.failed_export.graph_so_far import GraphSoFar
from graphscope.capture.frontends.failed_export.watch import Watch
from graphscope.capture.steps.failures import chain
from graphscope.execute.job import current_job
from graphscope.model import Blocker


@dataclass(frozen=True)
class Attempt:
    watch: Watch
    graph: GraphSoFar
    program: ExportedProgram | None = None
    errors: tuple[BaseException, ...] = ()
    """The exception and its causes."""
    blockers: tuple[Blocker, ...] = ()


def attempt(call: ExportCall, watch: Watch | None = None) -> Attempt:
    note_progress()
    watch = watch or Watch()
    known = inspect.signature(torch.export.export).parameters  # `draft_export` takes more.
    options = {name: value for name, value in call.options.items() if name in known}
    try:
        with watch.watching():
            program = torch.export.export(
                call.module, call.args, call.kwargs, dynamic_shapes=call.dynamic_shapes, **options
            )
    except Exception as error:  # noqa: BLE001
        graph = GraphSoFar(watch, call)
        errors = tuple(chain(error))
        return Attempt(watch, graph, None, errors, tuple(blockers_of(errors, watch, call, graph)))
    return Attempt(watch, GraphSoFar(watch, call), program)


def note_progress() -> None:
    """Each export, and each run of the model, has a deadline of its own."""
    current_job.get().note("the model", in_loop=False)
