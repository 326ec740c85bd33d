"""The command explains itself, and refuses bad input in one line."""

import os

import pytest

from tests.cli.samples import command, lowering


@pytest.mark.slow
def test_help_needs_no_torch_and_no_widgets():
    done = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "record" in done.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "ipywidgets", "IPython", "pygraphviz", "networkx"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("record", "record needs a script, or -m and a module, to run"),
        ("record other.py", "cannot run other.py: no such file"),
        ("record -m absent_module", "cannot run absent_module: No module named absent_module"),
        ("record -o a/b.gscope lower.py", "cannot write a/b.gscope: the folder a does not exist"),
        ("record -o lower.py lower.py", "cannot write lower.py: it is the input; give another"),
        ("steps lower.py", "cannot open lower.py: it is not a zip file"),
        ("compare run.gscope gone", "cannot open gone: no such file or directory"),
        ("diff run.gscope --step Swop", "no step named 'Swop'; did you mean 'Swap'?"),
        ("diff run.gscope --step 3", "3 is not a step of this trace"),
        ("html run.gscope -o run.gscope", "cannot write run.gscope: it is the input"),
        ("stpes", "argument COMMAND: invalid choice: 'stpes'"),
    ],
)
def test_bad_input_is_one_line_and_nothing_is_run_or_lost(arguments, message, run, folder):
    (folder / "lower.py").write_text("print('ran')")
    earlier = (folder / lowering("run.gscope", "gelu")).read_bytes()
    status, printed, errors = run(*arguments.split())
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert errors.startswith(f"graphscope: {message}")
    assert (folder / "run.gscope").read_bytes() == earlier
