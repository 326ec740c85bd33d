"""What the overview says that `verify` did not check."""

import re

import pytest
import torch
from executorch.exir import to_edge

import graphscope as gs
from tests.analysis.rules import pipelines as p
from tests.verify.stories import copy_last_input


def notes(run, verify=True):
    with gs.record(verify=verify) as trace:
        run()
    return str(trace.summary).partition("###")[0]


def sine():
    return p.exported(lambda _, x: x.sin())


def test_an_export_alone_is_said_not_to_be_checked():
    text = notes(sine)
    assert "Values were checked in 0 of 1 changing step." in text
    assert "What export traced was not checked against the eager model." in text


def test_without_verify_nothing_is_said_of_checks():
    assert "checked" not in notes(sine, verify=False)


def test_both_counts_of_changing_steps_agree_and_the_rest_has_a_reason():
    text = notes(lambda: p.as_named_steps(sine(), [copy_last_input, p.do_nothing]))
    assert "2 of 4 steps changed the graph" in text
    assert (
        "Values were checked in 1 of 2 changing steps. "
        "Not checked: there is no graph before it to compare with (1 step)."
    ) in text.replace("\\", "")


def test_a_compile_is_checked_at_neither_end():
    torch.compiler.reset()
    text = notes(lambda: torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2)))
    assert "What torch.compile traced was not checked against the eager model." in text
    assert "The code that torch.compile's backend returned was not checked." in text


@pytest.mark.slow
def test_a_delegate_that_never_reached_the_runtime_is_said_so():
    text = notes(lambda: p.in_a_backend(sine(), []))
    assert "The runtime was not checked for 1 delegate." in text


@pytest.mark.slow
def test_the_methods_that_the_runtime_did_not_check_are_counted_with_their_reason():
    cached = p.exported(lambda m, x: m.cache.add_(x) * 2, cache=torch.ones(2, 4))
    text = notes(lambda: to_edge({"cached": cached, "sine": sine()}).to_executorch())
    assert re.search(r"runtime was not checked for 1 of 2 methods.*mutated buffer's", text)
    assert "runtime" not in notes(lambda: to_edge(sine()).to_executorch())
