"""A finding's key is equal for the same fault in two runs, and differs for another fault."""

import json
import runpy
from dataclasses import replace

import pytest
import torch
from torch import fx

import graphscope as gs
from graphscope import formats
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import cast, drop_output, flatten_output, two_results


def keys(trace):
    return [finding.key for finding in trace.findings]


def lowered(*edits):
    return p.record(p.as_named_steps, two_results(), edits, raises=Exception)


def renamed(edit, name):
    def run(module):
        edit(module)

    run.__name__ = name
    return run


def raising(error):
    def fail(module):
        raise error

    return fail


def tagging(word):
    def tag(module):
        p.calls(module, word)[0].meta["delegation_tag"] = "tag0"

    return tag


def test_a_key_is_a_string_that_stays_the_same_from_release_to_release():
    assert keys(lowered(drop_output)) == ["io-changed:36b02a8dc9310ef5"]


def test_other_steps_and_new_node_names_do_not_change_a_key():
    (alone,) = lowered(cast(torch.float16)).findings
    harmless_namesake = renamed(p.do_nothing, "cast_to_float16")
    (later,) = lowered(p.remake_calls, harmless_namesake, cast(torch.float16)).findings
    assert alone.step.index != later.step.index
    assert alone.key == later.key

    (first,) = lowered(tagging("cos")).findings
    (second,) = lowered(p.remake_calls, tagging("cos")).findings
    assert first.nodes != second.nodes
    assert first.key == second.key


def test_another_model_with_the_same_fault_does_not_change_a_key():
    def lower_both():
        other = p.exported(lambda _, x: (x.tanh(), x.cos()))
        p.as_named_steps(other, [drop_output])
        p.as_named_steps(two_results(), [drop_output])

    both = keys(p.record(lower_both))
    assert len(both) == 2
    assert both[1:] == keys(lowered(drop_output))


def test_addresses_and_numbers_in_a_message_do_not_change_a_key():
    first = lowered(raising(ValueError("off by 0.31 in buffer 0x7f01 of /tmp/a/model.py")))
    second = lowered(raising(ValueError("off by 0.47 in buffer 0x55e2 of /tmp/b/model.py")))
    assert first.findings[0].message != second.findings[0].message
    assert keys(first) == keys(second)


def test_different_faults_have_different_keys():
    faults = [
        renamed(drop_output, "edit"),
        renamed(drop_output, "other_edit"),
        renamed(cast(torch.float16), "edit"),
        renamed(cast(torch.int32), "edit"),
        renamed(flatten_output, "edit"),
        renamed(tagging("sin"), "edit"),
        renamed(tagging("cos"), "edit"),
        renamed(raising(ValueError("bad")), "edit"),
        renamed(raising(KeyError("bad")), "edit"),
    ]
    assert len({keys(lowered(fault))[0] for fault in faults}) == len(faults)


def test_two_like_nodes_of_one_model_have_different_keys():
    def key_of_tag_on(position):
        def tag(module):
            p.calls(module, "sin")[position].meta["delegation_tag"] = "tag0"

        program = p.exported(lambda _, x: x.sin().sin())
        return keys(p.record(p.as_named_steps, program, [tag]))

    assert key_of_tag_on(0) != key_of_tag_on(1)


def test_a_pass_that_fails_twice_in_one_lowering_gives_two_keys():
    module = fx.symbolic_trace(lambda x: x.relu())
    with gs.record() as trace:
        for _ in range(2):
            with pytest.raises(ValueError), gs.step("edit", module):
                raise ValueError("bad")
    assert len(set(keys(trace))) == 2


@pytest.mark.parametrize("source", [True, False])
def test_a_saved_trace_has_the_same_keys(source, tmp_path):
    with_a_path = renamed(drop_output, "apply /home/me/edits.json")
    trace = lowered(tagging("cos"), with_a_path, raising(OSError("no /home/me/My Project/a.py")))
    trace.save(tmp_path / "run.gscope", source=source)
    assert len(set(keys(trace))) == 3
    assert keys(gs.load(tmp_path / "run.gscope")) == keys(trace)


def test_a_file_without_callees_and_programs_has_the_same_keys(tmp_path):
    trace = p.record(p.under_pass_manager, two_results(), [drop_output])
    trace.save(tmp_path / "new.gscope")
    recording = formats.load(tmp_path / "new.gscope")
    steps = tuple(replace(step, callee="", program=None) for step in recording.steps)
    formats.save(replace(recording, steps=steps, programs=()), tmp_path / "old.gscope")
    assert keys(gs.load(tmp_path / "old.gscope")) == keys(trace) != []


@pytest.mark.slow
def test_moving_a_compiled_function_does_not_change_a_key(tmp_path):
    def compiled_from(name, blank_lines):
        file = tmp_path / name
        file.write_text("\n" * blank_lines + "def f(x):\n    return x + x[:3]\n")
        function = torch.compile(runpy.run_path(str(file))["f"], backend="eager")
        return p.record(function, torch.ones(5), raises=Exception)

    first, second = compiled_from("a.py", 0), compiled_from("b.py", 3)
    assert first.findings[0].step.name != second.findings[0].step.name
    assert keys(first) == keys(second)
    second.save(tmp_path / "run.gscope", source=False)
    assert keys(gs.load(tmp_path / "run.gscope")) == keys(first)


@pytest.mark.parametrize("command", ["check", "report"])
def test_the_json_of_a_command_has_the_keys(command, tmp_path, capsys):
    from graphscope.cli import main

    trace = lowered(drop_output)
    trace.save(tmp_path / "run.gscope")
    main([command, str(tmp_path / "run.gscope"), "--json"])
    printed = json.loads(capsys.readouterr().out)
    findings = printed if command == "check" else printed["findings"]
    assert [finding["key"] for finding in findings] == keys(trace)
