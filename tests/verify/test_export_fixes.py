"""Under `verify`, a failed export is tried again: for the blockers behind it, and for a fix."""

import os
import time

import pytest
import torch
from torch import nn
from torch.export import Dim

from graphscope.execute.jobs import deadlines, launch
from tests.capture.frontends.test_failed_export import (
    Added,
    Scaled,
    X,
    codes,
    marked,
    refused,
    refused_case,
)
from tests.cases import export_fixes, exports

pytestmark = pytest.mark.slow

UNTRIED = "graphscope has not tried this on your model."
DROPS_AN_OUTCOME = "a run-time check would drop an outcome that real input may have."


def advice_on(name, strict=False, verify=True):
    torch.manual_seed(0)
    model, args, shapes, _ = export_fixes.CASES[name]()
    (finding,) = refused(model, args, shapes, strict, verify=verify).findings
    return finding.advice


def test_a_blocker_behind_the_first_has_its_lines_too():
    (finding,) = refused_case("numpy_then_branch", verify=True).findings
    assert sorted(finding.sources) == sorted(marked(exports, "numpy_then_branch"))
    assert "needs the value of max" in finding.message


def test_a_line_that_runs_often_is_one_blocker_and_an_assert_is_none():
    (finding,) = refused(export_fixes.Halving(), (X,), verify=True).findings
    assert codes(finding, export_fixes.__file__) == [
        "x = x / 2 if x.max() > 0 else x",
        "return smooth(x)",
    ]


class BranchThenLen(nn.Module):
    def forward(self, x):
        x = x / 2 if x.max() > 0 else x
        return x / len(x)


@pytest.mark.parametrize(("strict", "lines"), [(False, 2), (True, 1)])
def test_a_fixed_size_behind_a_branch_is_listed_where_it_would_be_in_the_way(strict, lines):
    (finding,) = refused(BranchThenLen(), (X,), ({0: Dim("n")},), strict, verify=True).findings
    assert (
        codes(finding, __file__) == ["x = x / 2 if x.max() > 0 else x", "return x / len(x)"][:lines]
    )


@pytest.mark.parametrize("strict", [False, True])
def test_a_range_that_the_model_itself_has_is_offered(strict):
    (finding,) = refused_case("table_too_short", strict, verify=True).findings
    assert finding.advice.startswith(
        "Export with `dynamic_shapes=({1: Dim('length', max=16)},)`. "
        "graphscope tried this: the model exported, and agreed with eager on "
    )


@pytest.mark.parametrize(
    ("name", "strict", "edit"),
    [
        ("count_is_positive", False, "Put `torch._check(count > 0)` before export_fixes.py:28."),
        ("count_is_positive", True, "Put `torch._check(count > 0)` before export_fixes.py:28."),
        ("listed_lengths", False, "export_fixes.py:56. Put `torch._check(second >= 0)` before"),
        ("needs_divisibility", False, "=({0: 4 * Dim('_length', min=2, max=16)},)`."),
        ("two_dims_are_one", False, "{'x': {0: Dim('a', max=16)}, 'y': {0: Dim('a', max=16)}}"),
        ("example_of_one", False, "Export with an example in which batch = 2."),
    ],
)
def test_a_fix_that_agrees_with_eager_is_offered(name, strict, edit):
    advice = advice_on(name, strict)
    assert edit in advice
    assert "graphscope tried this" in advice
    assert UNTRIED not in advice


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("count_may_be_zero", DROPS_AN_OUTCOME),
        ("int_fixes_batch", "what torch suggests would make the size static."),
        ("branch_on_size", "that the model takes, first with batch = 9."),
    ],
)
def test_a_fix_that_gives_something_up_is_not_offered(name, reason):
    advice = advice_on(name)
    assert advice.endswith(reason)
    assert UNTRIED in advice
    assert "_check" not in advice
    assert "dynamic_shapes" not in advice


@torch.library.custom_op("refused_exports::first_row", mutates_args=())
def first_row(x: torch.Tensor) -> torch.Tensor:
    return x[:1].clone()


@pytest.mark.parametrize("strict", [False, True])
def test_a_fake_kernel_is_offered_only_if_it_is_true_to_the_op(strict):
    (finding,) = refused_case("no_fake_kernel", strict, verify=True).findings
    assert finding.advice.startswith("Call `torch.library.register_fake('refused_exports::smooth',")
    (finding,) = refused(exports.Smoother(first_row), (X,), None, strict, verify=True).findings
    assert finding.advice.endswith("the op's real result is not like its first argument.")


@torch.library.custom_op("refused_exports::without_sentinel", mutates_args=())
def without_sentinel(x: torch.Tensor) -> torch.Tensor:
    return x[x[:, 0] != 12345]


def test_the_users_own_input_can_rule_a_fix_out():
    model = exports.Smoother(without_sentinel)
    assert "graphscope tried this" in refused(model, (X,), verify=True).findings[0].advice
    (finding,) = refused(model, (X,), verify=(X * 12345,)).findings
    assert finding.advice.endswith("the op's real result is not like its first argument.")


def advice_for(model, args, shapes=None, strict=False):
    (finding,) = refused(model, args, shapes, strict, verify=True).findings
    return finding.advice


class Sentinel(nn.Module):
    def forward(self, x):
        hits = (x == 12345).sum().item()
        return x if hits > 0 else -x


class FirstSentinel(nn.Module):
    """With a forced count the branch raises, but not with a real one."""

    def forward(self, x):
        hits = (x == 12345).sum().item()
        if hits > 0:
            if len((x == 12345).nonzero()) != hits:
                raise ValueError("the count is wrong")
            return x
        return -x


class ClampedOnce(nn.Module):
    def forward(self, x):
        others = (x != 12345).sum()
        return self.divided(x, others.clamp(min=1).item()) + self.divided(x, (others + 0).item())

    def divided(self, x, count):
        return x / count if count > 0 else x


class ClampedThenLowered(nn.Module):
    def forward(self, x):
        counts = (x > 0).sum(0).clamp(min=1)
        counts[:1].sub_((x == 12345).sum())
        count = counts[0].item()
        return x / count if count > 0 else x


@pytest.mark.parametrize(
    ("model", "strict"),
    [
        (Scaled, False),
        (Scaled, True),
        (Sentinel, False),
        (FirstSentinel, False),
        (ClampedOnce, False),
        (ClampedThenLowered, False),
    ],
)
def test_a_check_that_drops_a_branch_is_not_offered_however_rare_its_input(model, strict):
    assert advice_for(model(), (X,), strict=strict).endswith(DROPS_AN_OUTCOME)


class FirstRows(nn.Module):
    def forward(self, x, length):
        rows = length.item()
        if rows > x.shape[0]:
            raise ValueError("there are not that many rows")
        return x[:rows].sum(0)


@pytest.mark.parametrize("strict", [False, True])
def test_a_check_says_what_it_assumes_and_that_a_pte_does_not_enforce_it(strict):
    advice = advice_for(FirstRows(), (X, torch.tensor(2)), strict=strict)
    assert advice.startswith("Put `torch._check(rows <= 3)` before")
    assert "assumes input that the eager model takes" in advice
    assert "A .pte does not enforce a check" in advice


class AddedAndScaled(nn.Module):
    def forward(self, a, weights, b):
        return torch.add(a, b, alpha=2 if self.training else 1) * weights.sum()


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("second", [None, {0: Dim("m")}], ids=["static", "another Dim"])
def test_sizes_that_go_together_get_one_dim_and_one_that_is_equal_by_chance_does_not(
    second, strict
):
    args = X, torch.ones(3), X + 1
    advice = advice_for(AddedAndScaled(), args, ({0: Dim("n")}, None, second), strict)
    assert advice.startswith("Export with `dynamic_shapes=({0: Dim('n')}, None, {0: Dim('n')})`.")
    assert "They must then be equal" in advice


class AddedIfAlike(nn.Module):
    def forward(self, a, b):
        return a + b if a.shape[0] == b.shape[0] else a


def test_one_dim_is_not_offered_if_the_model_has_a_branch_for_unequal_sizes():
    assert UNTRIED in advice_for(AddedIfAlike(), (X, X + 1), ({0: Dim("n")}, {0: Dim("m")}))


class Pooled(nn.Module):
    def forward(self, x):
        return nn.functional.max_pool2d(x, 2).flatten(1) @ torch.ones(16, 2)


class Shifted(nn.Module):
    def forward(self, x, y):
        return x + torch.ones(10)[: x.shape[1]] + y.sum()


def test_an_advised_range_is_the_one_that_the_program_takes():
    shapes = ({2: Dim("h", min=4, max=64)},)
    assert "({2: Dim('h', min=8, max=9)},)" in advice_for(
        Pooled(), (torch.ones(2, 1, 8, 8),), shapes
    )
    shapes = {1: Dim("t", max=50)}, {0: Dim.AUTO}
    assert "({1: Dim('t', max=10)}, {0: Dim.AUTO})" in advice_for(Shifted(), (X, X + 1), shapes)


def test_a_range_is_widened_to_its_example():
    rows = {0: Dim("n", min=4, max=8)}
    assert "({0: Dim('n', min=3, max=8)}, {0" in advice_for(Added(), (X, X + 1), (rows, rows))


def test_a_model_that_cannot_run_is_told_so():
    (finding,) = refused(nn.Linear(5, 4), (X,), verify=True).findings
    assert finding.message.endswith("The eager model raises RuntimeError on the example too.")


class Stateful(export_fixes.AtLeastOne):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        print("in forward")
        self.calls.append(None)
        self.total += 1
        return super().forward(x.add_(1)) * self.total + torch.rand(())


def test_the_tries_leave_no_mark_on_the_users_process(capfd):
    def observed(verify):
        model, x = Stateful().share_memory(), X.clone().share_memory_()
        code = export_fixes.AtLeastOne.forward.__code__
        torch.manual_seed(1)
        trace = refused(model, (x,), verify=verify)
        assert export_fixes.AtLeastOne.forward.__code__ is code
        state = model.calls, model.total.item(), x.tolist(), torch.rand(()).item()
        return trace.findings[0].advice, state, capfd.readouterr().out

    _, *plain = observed(verify=False)
    advice, *verified = observed(verify=True)
    assert "graphscope tried this" in advice
    assert verified == plain


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (lambda: time.sleep(600), "another export took too long."),
        (lambda: os._exit(3), "the process for another export ended."),
    ],
    ids=["hangs", "exits"],
)
def test_a_model_that_hangs_or_exits_when_it_is_tried_does_no_harm(mishap, reason, monkeypatch):
    own_process = os.getpid()

    class Fragile(export_fixes.AtLeastOne):
        def forward(self, x):
            if os.getpid() != own_process:
                mishap()
            return super().forward(x)

    if "long" in reason:
        monkeypatch.setattr(deadlines, "after_run", lambda seconds: 0.5)
    (finding,) = refused(Fragile(), (X,), verify=True).findings
    assert finding.advice.endswith(reason)
    assert finding.message.endswith(f"Whether more blockers lie behind is unknown: {reason}")


def test_a_model_that_logs_to_a_file_does_not_log_again(tmp_path):
    class Logging(export_fixes.AtLeastOne):
        def forward(self, x):
            with (tmp_path / "log").open("a") as log:
                log.write("called")
            return super().forward(x)

    (finding,) = refused(Logging(), (X,), verify=True).findings
    assert (tmp_path / "log").read_text() == "called"
    assert "eager" not in finding.message


def test_without_a_fork_nothing_is_tried(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)
    assert advice_on("count_is_positive").endswith("cannot fork a process to export in.")
