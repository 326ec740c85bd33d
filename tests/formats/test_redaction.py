"""`source=False` leaves the graphs and their names, and no source, path or text from outside."""

import dataclasses
import os
import re
import runpy
import typing
from contextlib import suppress

import pytest
import torch

import graphscope as gs
from graphscope import formats, model
from graphscope.formats.redaction import fields
from graphscope.model import Failure, FrozenDict, Graph, Lowered, Recording, Ref, Step, Text
from tests.formats.samples import (
    FIXTURES,
    call,
    described,
    edited,
    every_field,
    members,
    one_step,
    text_of_page,
)

SECRET = "qqsecret"


def kinds_of(record, name):
    return [kind for kind in fields.KINDS if name in kind.get(record, ())]


def is_text(hint):
    if hint is str or typing.get_origin(hint) in (typing.Literal, FrozenDict):
        return True
    return any(is_text(part) for part in typing.get_args(hint))


def records_in(hint):
    if dataclasses.is_dataclass(hint):
        return [hint]
    return [record for part in typing.get_args(hint) for record in records_in(part)]


def test_every_field_that_holds_text_is_of_one_kind():
    unlisted = []
    records = [Recording]
    for record in records:
        hints = typing.get_type_hints(record, vars(model))
        for field in dataclasses.fields(record):
            kinds = kinds_of(record, field.name)
            if field.init and is_text(hints[field.name]) and len(kinds) != 1:
                unlisted.append(f"{record.__name__}.{field.name}")
            if kinds not in ([fields.KEPT], [fields.SOURCE]):
                records += [new for new in records_in(hints[field.name]) if new not in records]
    assert model.Kernel in records
    assert unlisted == []


def with_secrets(value):
    """A copy with a secret in every text that is not of a kind to be kept."""
    if isinstance(value, Ref):
        return value
    if isinstance(value, str):
        return type(value)(SECRET)
    if isinstance(value, tuple):
        return tuple(map(with_secrets, value))
    if isinstance(value, dict):
        return FrozenDict({key: with_secrets(item) for key, item in value.items()})
    if not dataclasses.is_dataclass(value):
        return value
    changes = {}
    for field in dataclasses.fields(value):
        tested_below = field.name in ("name", "callee", "compile_specs", "defaults")
        if field.init and not tested_below and kinds_of(type(value), field.name) != [fields.KEPT]:
            changes[field.name] = with_secrets(getattr(value, field.name))
    return dataclasses.replace(value, **changes)


def test_no_field_lets_outside_text_through():
    recording = with_secrets(every_field())
    assert repr(described(recording)).count(SECRET) > 30
    assert SECRET not in repr(described(formats.without_source(recording)))


def test_names_and_graphscopes_own_words_stay_and_so_does_sharing():
    left = formats.without_source(every_field())
    round_, failed = left.steps
    assert (round_.name, failed.name, failed.callee) == (
        "DemoPartitioner",
        "Demo",
        "demo.backend.Demo",
    )
    assert failed.error == Failure(
        "RuntimeError", "<left out 1>", Failure("KeyError", "<left out 2>"), "noise"
    )
    assert failed.verdicts[0].reason == "nothing asked for it"
    assert left.checks[0].detail == "by much"
    assert left.internal_errors == failed.gaps
    assert round_.before is failed.before
    assert round_.before.nodes[0] is round_.after.nodes[0]


def redacted_node(*args, **fields):
    recording = one_step(call("a", "op", *args, **fields))
    return formats.without_source(recording).steps[0].after.nodes[0]


@pytest.mark.parametrize(
    "value",
    [
        "tanh",
        Ref("x"),
        (1, 2.5, None, True),
        Text("torch.float32"),
        Text("aten.add.Tensor"),
        Text("cuda:0"),
        Text("f32[2,2*s0]"),
        Text("slice(None, -1, None)"),
        Text("(s0//2) + 1"),
    ],
)
def test_an_argument_that_is_one_of_torchs_own_values_stays(value):
    assert redacted_node(value, kwargs=FrozenDict(option=value)).arguments() == {
        "self": value,
        "option": value,
    }


@pytest.mark.parametrize(
    "value",
    [SECRET, f"torch.{SECRET}", Text(f"Config(token='{SECRET}')"), (FrozenDict({SECRET: 1}),)],
)
def test_any_other_text_in_arguments_meta_or_a_delegate_is_left_out(value):
    meta = FrozenDict({"custom": value, "note": value, f"/home/{SECRET}": 1})
    node = call("a", "op", value, kwargs=FrozenDict(to=value), meta=meta)
    lowered = Lowered("Qnn", 1, (("options", SECRET),), info=value)
    left = formats.without_source(
        Recording((Step(0, "a", "pass", after=Graph((node,), lowered=lowered)),))
    )
    assert SECRET not in repr(described(left))
    assert left.steps[0].after.lowered.compile_specs == (("options", "<left out 1>"),)


def test_meta_keeps_the_names_that_torch_put_there():
    stack = FrozenDict(block=("block", "net.Block"))
    meta = FrozenDict(stack_trace="anything", nn_module_stack=stack, val="an input", seq_nr=4)
    assert redacted_node(meta=meta).meta == {
        "nn_module_stack": stack,
        "val": "<left out 1>",
        "seq_nr": 4,
    }


def test_a_default_that_is_a_string_is_left_out():
    defaults = FrozenDict(alpha="1", approximate="'none'", table=f"'/home/{SECRET}'")
    operator = model.Operator("my.op", "aten", defaults=defaults)
    assert list(redacted_node(operator=operator).operator.defaults) == ["alpha", "approximate"]


@pytest.mark.parametrize(
    ("name", "left"), [("fuse conv/bn", "fuse conv/bn"), ("load /my files/w.pt", "load <path>")]
)
def test_a_steps_name_stays_up_to_a_path(name, left):
    assert formats.without_source(Recording((Step(0, name, "pass"),))).steps[0].name == left


def text_of(path):
    return b"".join(members(path).values()).decode()


def shared_text(trace, folder):
    """All that the file and the page hold."""
    trace.save(folder / "public.gscope", source=False)
    trace.to_html(folder / "public.html", source=False)
    return text_of(folder / "public.gscope") + text_of_page(folder / "public.html")


def test_a_text_with_digits_is_on_the_page_only_with_source(tmp_path):
    module = torch.fx.symbolic_trace(lambda x: x.relu())
    texts = [f"{SECRET}{number}x" for number in (31, 7)]
    with gs.record() as trace:
        for text in texts:
            with gs.step("edit", module):
                list(module.graph.nodes)[1].meta["note"] = text
    trace.to_html(tmp_path / "own.html")
    own, shared = text_of_page(tmp_path / "own.html"), shared_text(trace, tmp_path)
    assert [text for text in texts if text in own] == texts
    assert [text for text in texts if text in shared] == []


def test_a_diff_still_shows_that_a_text_changed(tmp_path):
    module = torch.fx.symbolic_trace(lambda x: x.relu())
    with gs.record() as trace:
        for text in (SECRET, SECRET, "another"):
            with gs.step("edit", module):
                list(module.graph.nodes)[1].meta["note"] = text
    trace.save(tmp_path / "public.gscope", source=False)
    opened = gs.load(tmp_path / "public.gscope")
    assert [len(step.diff.changed) for step in opened.steps] == [1, 0, 1]


def test_a_finding_is_worded_again_without_the_exceptions_message(tmp_path):
    module = torch.fx.symbolic_trace(lambda x: x.relu())
    with suppress(KeyError), gs.record() as trace, gs.step("edit", module):
        raise KeyError(SECRET)
    assert SECRET not in shared_text(trace, tmp_path)
    (finding,) = gs.load(tmp_path / "public.gscope").findings
    assert finding.message == "edit raised KeyError: <left out 1>."


def test_a_finding_that_no_rule_finds_again_stays_without_its_message(tmp_path):
    summary = model.Summary((model.Counts(),), (model.Finding("a-rule", "error", 0, (), SECRET),))
    formats.save(dataclasses.replace(one_step(), summary=summary), tmp_path / "run.gscope")
    gs.load(tmp_path / "run.gscope").save(tmp_path / "public.gscope", source=False)
    (finding,) = gs.load(tmp_path / "public.gscope").findings
    assert (finding.rule, finding.severity) == ("a-rule", "error")
    assert finding.message.startswith("The message of this finding is left out")


def test_the_checks_in_an_older_file_lose_what_they_quote(tmp_path):
    def as_it_was_saved(content):
        content["checks"] = [
            {"step": 0, "kind": "values", "outcome": "not checked", "detail": f"raised {SECRET}"},
            {"step": 0, "kind": "values", "outcome": "differs", "detail": "by 2", "error": 2},
        ]

    formats.save(one_step(), tmp_path / "old.gscope")
    old = formats.load(edited(tmp_path / "old.gscope", "recording.json", as_it_was_saved))
    assert [check.description for check in old.checks] == [f"raised {SECRET}", "by 2"]
    left = formats.without_source(old)
    assert [check.description for check in left.checks] == ["<left out 1>", "by 2"]


MODEL = """
import os, torch

def function(x, word):
    print(end="")
    return x * len(word) if os.environ.get("API_TOKEN") else x + 1

class Echo(torch.nn.Module):
    def forward(self, x, word):
        return x + 1, word

class Branches(torch.nn.Module):
    def forward(self, x):
        qqsecret_total = x.sum().item()
        return x if qqsecret_total > 6 else -x
"""


@pytest.mark.slow
def test_real_recordings_keep_no_folder_file_name_variable_or_string_input(tmp_path, monkeypatch):
    file = tmp_path / f"{SECRET} user" / "My Project" / f"{SECRET} model.py"
    file.parent.mkdir(parents=True)
    file.write_text(MODEL)
    names, x = runpy.run_path(str(file)), torch.ones(2)
    compiled = torch.compile(names["function"], backend="eager")
    with gs.record() as trace:
        for token, word in ((SECRET, SECRET), ("another", SECRET), ("another", "word")):
            monkeypatch.setitem(os.environ, "API_TOKEN", token)
            compiled(x, word)
        torch.export.export(names["Echo"](), (x, SECRET)).run_decompositions()
        with pytest.raises(RuntimeError):
            torch.export.export(names["Branches"](), (x,))
    assert SECRET in trace.recompiles[0].reason
    assert re.findall(f".{{0,60}}{SECRET}.{{0,60}}", shared_text(trace, tmp_path)) == []
    opened = gs.load(tmp_path / "public.gscope")
    assert opened.steps[0].name == "function"
    assert len(opened.recompiles) == len(trace.recompiles)


@pytest.mark.parametrize("case", ["schema_pass_faulty", "stale_tag_faulty"])
@pytest.mark.slow
def test_a_recorded_failure_is_saved_without_source(case, recorded, tmp_path):
    trace, _ = recorded(case)
    trace.save(tmp_path / "with")
    trace.save(tmp_path / "without", source=False)
    secrets = [str(FIXTURES.parents[1]), "lowerings.py", "site-packages", "return "]
    assert [secret for secret in secrets if secret in text_of(tmp_path / "with")] == secrets
    assert [secret for secret in secrets if secret in text_of(tmp_path / "without")] == []
    opened = gs.load(tmp_path / "without")
    assert [(f.rule, f.step.index, f.nodes) for f in opened.findings] == [
        (f.rule, f.step.index, f.nodes) for f in trace.findings
    ]
    assert gs.compare(trace, opened).first_difference is None


@pytest.mark.slow
def test_what_an_op_said_in_a_check_is_left_out(tmp_path):
    def refuse(x):
        raise ValueError(SECRET)

    module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
    with gs.record(verify=(torch.ones(2),)) as trace, gs.step("edit", module):
        list(module.graph.nodes)[1].target = refuse
    assert SECRET in trace.findings[0].message
    assert SECRET not in shared_text(trace, tmp_path)
