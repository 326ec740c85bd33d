"""`%%graphscope` records a cell."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

SETUP = """
import torch

class Twice(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.silu(x + x)
"""
EXPORT = "program = torch.export.export(Twice(), (torch.ones(2),))\n"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    config = Config({"HistoryManager": {"enabled": False}})
    folder = str(tmp_path_factory.mktemp("ipython"))
    shell = InteractiveShell.instance(config=config, ipython_dir=folder, colors="nocolor")
    shell.run_cell(f"%load_ext graphscope\n{SETUP}").raise_error()
    yield shell
    shell.restore_sys_module_state()
    shell.cleanup()
    InteractiveShell.clear_instance()


def test_the_cell_runs_as_usual_and_its_trace_is_shown(shell, capsys):
    result = shell.run_cell(f"%%graphscope\n{EXPORT}%pwd\nlen(program.graph.nodes)")
    assert result.result == 4
    assert "program" in shell.user_ns
    assert capsys.readouterr().out.count("<Trace of ") == 1


def test_a_cell_that_raises_shows_its_trace_and_still_fails(shell, capsys):
    result = shell.run_cell(f"%%graphscope lowering\n{EXPORT}raise ValueError('too wide')")
    assert repr(result.error_in_exec) == "ValueError('too wide')"
    assert shell.user_ns["lowering"].steps[0].after["add"].target == "aten.add.Tensor"
    shown = capsys.readouterr().out
    assert "<Trace of " in shown
    assert "raise ValueError('too wide')" in shown


def test_verify_checks_values(shell):
    cell = f"%%graphscope --verify checked  # slow\n{EXPORT}program.run_decompositions();"
    assert shell.run_cell(cell).result is None
    checks = shell.user_ns["checked"]._analysis.recording.checks
    assert ("values", "same") in {(check.kind, check.outcome) for check in checks}


@pytest.mark.parametrize("line", ["--fast", "my-trace", "one two"])
def test_a_wrong_first_line_runs_nothing(line, shell, capsys):
    shell.run_cell(f"%%graphscope {line}\nran = True")
    assert "ran" not in shell.user_ns
    usage = "write %%graphscope [--verify] [--profile] [--keep PASS] [NAME]"
    assert usage in capsys.readouterr().err
