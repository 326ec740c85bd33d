"""A step is found again in another run."""

from torch import fx

import graphscope as gs
from graphscope import formats
from graphscope.analysis.timeline import Timeline
from graphscope.model.identity import StepIdentity


def edit(module, *names):
    for name in names:
        with gs.step(name, module):
            module.graph.output_node().meta[name] = len(module.graph.output_node().meta)


def identities(tmp_path, *lowerings):
    """Gives each of `lowerings`, a list of the names of steps, a module of its own."""
    modules = [fx.symbolic_trace(lambda x: x.relu()) for _ in lowerings]
    with gs.record(save=tmp_path / "run.gscope"):
        for module, names in zip(modules, lowerings, strict=True):
            edit(module, *names)
    timeline = Timeline(formats.load(tmp_path / "run.gscope"))
    return [timeline.identity(step.index) for step in timeline.steps]


def test_a_pass_that_runs_again_is_another_occurrence(tmp_path):
    steps = identities(tmp_path, ["fold", "fuse", "fold"])
    assert [(step.name, step.occurrence) for step in steps] == [
        ("fold", 0),
        ("fuse", 0),
        ("fold", 1),
    ]


def test_other_passes_and_other_models_leave_an_identity_alone(tmp_path):
    alone = identities(tmp_path, ["fold", "fold"])
    among_others = identities(tmp_path, ["fold"], ["fuse", "fold", "fold"])
    assert among_others[2:] == alone


def test_callees_tell_namesakes_apart_only_where_both_are_known():
    def fold(callee):
        return StepIdentity("pass", ("to_edge", "Fold"), "forward", 0, callee)

    assert not fold("arm.Fold").same_callee(fold("xnnpack.Fold"))
    assert fold("arm.Fold").same_callee(fold(""))
    assert fold("arm.Fold") == fold("")
