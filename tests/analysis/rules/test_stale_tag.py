import pytest
import torch

from tests.analysis.rules import pipelines as p

pytestmark = pytest.mark.slow

RULE = "stale-delegation-tag"


def waves():
    return p.exported(lambda _, x: x.sin().cos().exp())


def tagging(word, tag="tag0"):
    def tag_calls(program):
        for node in p.calls(program, word):
            node.meta["delegation_tag"] = tag

    return tag_calls


def tag_cos(module):
    tagging("cos")(module)


def tag_exp(module):
    tagging("exp")(module)


def clear_tags(module):
    for node in module.graph.nodes:
        node.meta.pop("delegation_tag", None)


def after_one_round():
    return p.in_edge_transform(waves(), []).to_backend(p.partitioner(tagging("sin")))


def transformed(edits):
    return after_one_round().transform([p.as_pass(edit) for edit in edits])


def test_the_tagging_pass_is_found_wherever_it_stands():
    for seed in range(2):
        edits = p.edits_around(tag_cos, seed=seed)
        trace = p.record(lambda edits: transformed(edits).to_executorch(), edits)
        assert p.blamed(trace) == [(RULE, "tag_cos")]


def test_two_passes_that_leave_the_same_tag_are_each_blamed_for_their_own():
    trace = p.record(transformed, p.edits_around(tag_cos, tag_exp, seed=1))
    found = [(finding.step.name, len(finding.nodes)) for finding in p.faults(trace)]
    assert found == [("tag_cos", 1), ("tag_exp", 1)]


def test_a_tag_that_is_cleared_in_time_is_no_fault():
    assert p.faults(p.record(transformed, p.edits_around(tag_cos, clear_tags, seed=2))) == []


def test_a_tag_that_is_cleared_and_put_back_is_blamed_on_the_later_pass():
    def tag_cos_again(module):
        tag_cos(module)

    trace = p.record(transformed, p.edits_around(tag_cos, clear_tags, tag_cos_again, seed=3))
    assert p.blamed(trace) == [(RULE, "tag_cos_again")]


def test_a_tag_that_the_next_round_takes_is_an_error():
    trace = p.record(lambda: transformed([tag_cos]).to_backend(p.partitioner(tagging("exp"))))
    (finding,) = p.faults(trace)
    assert finding.severity == "error"
    assert finding.message == (
        "tag_cos put delegation_tag 'tag0' on aten_cos_default after round 1 had ended. "
        "Round 2 (ToyPartitioner) took such a tag for one of its own."
    )


def test_a_tag_that_collides_with_a_round_of_the_same_stage_is_found():
    trace = p.record(p.before_a_round, waves(), p.edits_around(tag_cos, seed=4))
    assert p.blamed(trace) == [(RULE, "tag_cos")]


def test_a_pass_may_tag_for_a_partitioner_that_only_collects():
    def lower():
        p.in_edge_transform(waves(), [tag_cos]).to_backend(p.partitioner(p.do_nothing))

    assert p.faults(p.record(lower)) == []


def test_an_edit_that_no_hook_saw_is_blamed_as_such():
    def lower():
        edge = after_one_round()
        tag_cos(edge.exported_program())
        edge.to_executorch()

    (finding,) = p.faults(p.record(lower))
    assert (finding.step.kind, finding.nodes) == ("unattributed", ["aten_cos_default"])


def test_a_tag_in_a_branch_is_found():
    def model(_, x):
        return torch.cond(x.sum() > 0, lambda x: x.cos(), lambda x: x.exp(), (x.sin(),))

    def tag_in_branches(module):
        for branch in module.children():
            if isinstance(branch, torch.fx.GraphModule):
                tag_cos(branch)

    def lower():
        edge = p.in_edge_transform(p.exported(model), []).to_backend(p.partitioner(tagging("sin")))
        edge.transform([p.as_pass(tag_in_branches)]).to_executorch()

    (finding,) = p.faults(p.record(lower))
    assert (finding.step.name, finding.nodes) == (
        "tag_in_branches",
        ["submodule_0/aten_cos_default"],
    )


def test_asking_a_partitioner_for_its_tags_is_no_fault():
    def ask():
        p.partitioner(p.tag_all).partition(p.in_edge_transform(waves(), []).exported_program())

    assert p.faults(p.record(ask)) == []


def test_each_of_two_lowerings_has_its_own_finding():
    trace = p.record(lambda: [transformed(edits) for edits in ([tag_cos], [], [tag_cos])])
    assert p.blamed(trace) == [(RULE, "tag_cos")] * 2


def test_a_pass_that_copies_a_stale_nodes_meta_is_not_blamed():
    def add_a_zero(module):
        (cos,) = p.calls(module, "cos")
        with module.graph.inserting_before(cos):
            module.graph.call_function(p.op(module, "full"), ([2, 4], 0.0)).meta = dict(cos.meta)

    trace = p.record(lambda: transformed([tag_cos]).transform([p.as_pass(add_a_zero)]))
    assert p.blamed(trace) == [(RULE, "tag_cos")]
