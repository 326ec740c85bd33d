"""The `graphscope` command, as a shell and a CI job use it."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import graphscope as gs
from graphscope import formats
from graphscope.cli import main
from graphscope.model import Finding, Graph, Recording, Ref, Step
from tests.formats.samples import call, every_field, members, output

PASS = """
import torch
from torch.fx.passes.infra.pass_base import PassBase, PassResult

class ToSigmoid(PassBase):
    def call(self, module):
        for node in module.graph.find_nodes(op="call_function", target=torch.relu):
            node.target = torch.sigmoid
        return PassResult(module, True)

class Breaks(PassBase):
    def call(self, module):
        raise KeyError("val")

module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
ToSigmoid()(module)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(*arguments, **options):
    line = [sys.executable, "-m", "graphscope", *arguments]
    return subprocess.run(line, capture_output=True, text=True, **options)


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process, and puts back what running a script changes."""
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return run


def lowering(name, operator):
    x = every_field().steps[0].before.nodes[0]
    before, after = (Graph((x, call(op, op, Ref("x")), output(op))) for op in ("relu", operator))
    steps = (
        Step(0, "to_edge", "stage", None, "forward", before, after, seconds=1.5),
        Step(1, "Idle", "pass", 0, "forward", before, before),
        Step(2, "Swap", "pass", 0, "forward", before, after),
    )
    formats.save(Recording(steps), name)
    return name


def test_help_needs_no_torch_and_no_widgets():
    done = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "record" in done.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "ipywidgets", "IPython", "pygraphviz", "networkx"}


@pytest.mark.slow
def test_a_script_sees_what_python_would_show_it(folder):
    (folder / "my tools").mkdir()
    (folder / "my tools/beside.py").write_text("")
    (folder / "my tools/lower.py").write_text(
        "import atexit, os, sys, beside\n"
        "print(__name__, __file__, sys.argv, sys.path[0], __spec__, sys.stdin.read())\n"
        "atexit.register(lambda: print(sys.modules['__main__'].beside.__name__))\n"
        "os.chdir('my tools')\n"
        "sys.exit(7)\n"
    )
    line = ["my tools/lower.py", "-o", "x", "--ver", "--", "--help"]
    plain = subprocess.run([sys.executable, *line], capture_output=True, text=True, input="in")
    done = command("record", "-o", "run.gscope", *line, input="in")
    assert (done.returncode, done.stdout) == (7, plain.stdout)
    assert gs.load(folder / "run.gscope").steps == []
    assert "nothing was recorded" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_a_script_that_is_stopped_leaves_its_trace(stop, folder):
    (folder / "lower.py").write_text(f"{PASS}\nimport signal\nsignal.raise_signal({int(stop)})")
    done = command("record", "lower.py", preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL))
    assert done.returncode == -stop
    assert done.stderr.count("Traceback") == (stop == signal.SIGINT)
    assert [step.name for step in gs.load("run.gscope").steps] == ["ToSigmoid"]


def test_a_script_that_raises_gives_its_own_traceback_and_check_fails(run, folder):
    (folder / "lower.py").write_text(f"{PASS}Breaks()(module)")
    status, _, errors = run("record", "-o", "failed.gscope", "lower.py")
    frames = [line.split('"')[1] for line in errors.splitlines() if line.startswith("  File")]
    assert status == 1
    assert [os.path.basename(file) for file in frames] == ["lower.py", "pass_base.py", "lower.py"]
    assert "KeyError: 'val'\ngraphscope" in errors
    assert errors.endswith(f"graphscope: saved 2 steps to {folder / 'failed.gscope'}\n")
    status, printed, _ = run("check", "failed.gscope")
    assert status == 1
    assert printed.startswith("error: pass-raised at step 1, Breaks\n")
    assert printed.endswith("1 error in 2 steps\n")


def test_a_module_is_recorded_without_source(run, folder):
    (folder / "lowering_job.py").write_text(
        f"{PASS}import sys\nprint(sys.argv[1:])\ntry: Breaks()(module)\nexcept KeyError: exit('no')"
    )
    status, printed, errors = run("record", "--no-source", "-m", "lowering_job", "-m", "x")
    assert (status, printed, errors.splitlines()[0]) == (1, "['-m', 'x']\n", "no")
    assert gs.load("run.gscope").steps[1].error.type == "KeyError"
    assert b"lowering_job" not in b"".join(members("run.gscope").values())


def test_a_trace_whose_folder_is_gone_is_saved_elsewhere(run, folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    (folder / "out").mkdir()
    (folder / "lower.py").write_text(f"{PASS}import shutil\nshutil.rmtree('out')")
    status, _, errors = run("record", "-o", "out/run.gscope", "lower.py")
    (spare,) = folder.glob("graphscope-*/run.gscope")
    assert status == 2
    assert errors.endswith(f"saved the trace to {spare} instead\n")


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


def test_steps_are_a_tree_with_their_counts(run):
    assert run("steps", lowering("run.gscope", "gelu")) == (
        0,
        "index  step     kind   method   seconds  result\n"
        "0      to_edge  stage  forward  1.50     +1 −1\n"
        "1        Idle   pass   forward\n"
        "2        Swap   pass   forward           +1 −1\n",
        "",
    )
    stage, swap = json.loads(run("steps", "run.gscope", "--changed", "--json")[1])
    assert stage["parent"] is None
    assert swap == {
        "index": 2,
        "name": "Swap",
        "kind": "pass",
        "parent": 0,
        "method": "forward",
        "seconds": 0.0,
        "changed": True,
        "counts": {"added": 1, "removed": 1, "changed": 0, "edges": 4},
        "error": None,
    }


def test_a_diff_is_text_json_or_a_picture(run, folder):
    lines = run("diff", lowering("run.gscope", "gelu"), "--step", "Swap")[1].splitlines()
    assert lines[0] == "step 2, Swap: +1 −1"
    assert [line for line in lines if line[0] in "+-"] == [
        "-    relu: f32[2,s0] order 1,0 = aten.relu.default(x)",
        "+    gelu: f32[2,s0] order 1,0 = aten.gelu.default(x)",
    ]
    data = json.loads(run("diff", "run.gscope", "--step", "2", "--json")[1])
    assert data["added"] == [{"path": "gelu", "target": "aten.gelu.default"}]
    assert run("diff", "run.gscope", "--step", "Swap", "-o", "схема 1.svg")[:2] == (0, "")
    drawn = ElementTree.parse(folder / "схема 1.svg").iterfind(".//*[@data-node][@data-change]")
    assert {node.get("data-node"): node.get("data-change") for node in drawn} == {
        "relu": "removed",
        "gelu": "added",
    }


def test_a_page_is_written_beside_the_trace(run, folder):
    assert run("html", lowering("run.gscope", "gelu")) == (0, "", "graphscope: wrote run.html\n")
    assert (folder / "run.html").read_text().lower().startswith("<!doctype html>")


def test_compare_names_the_first_step_that_differs(run):
    a, b = lowering("a.gscope", "gelu"), lowering("b.gscope", "tanh")
    assert run("compare", a, a) == (0, "no difference\n", "")
    assert run("compare", a, b)[1].splitlines()[:3] == [
        "first difference (+1 −1 from A to B):",
        "  A a.gscope: step 2, to_edge > Swap (+1 −1)",
        "  B b.gscope: step 2, to_edge > Swap (+1 −1)",
    ]
    assert json.loads(run("compare", a, b, "--json")[1])["first_difference"]["b"]["name"] == "Swap"
    assert json.loads(run("compare", a, a, "--json")[1]) == {
        "first_difference": None,
        "delegated_differently": [],
        "differences": [],
    }


def with_finding(severity, message):
    recording = every_field()
    steps = (replace(recording.steps[0], name=message), recording.steps[1])
    summary = replace(
        recording.summary, findings=(Finding("a-rule", severity, 1, ("x",), message),)
    )
    formats.save(replace(recording, steps=steps, summary=summary), "run.gscope")
    return "run.gscope"


@pytest.mark.parametrize(("severity", "status"), [("error", 1), ("warning", 0), ("note", 0)])
def test_check_fails_on_an_error_alone(severity, status, run):
    done, printed, _ = run("check", "--json", with_finding(severity, "It broke."))
    assert done == status
    assert json.loads(printed) == [
        {
            "severity": severity,
            "rule": "a-rule",
            "step": 1,
            "step_name": "Demo",
            "nodes": ["x"],
            "message": "It broke.",
        }
    ]


@pytest.mark.parametrize(
    ("steps", "words"), [((), "nothing was recorded"), ((Step(0, "Lost", "pass"),), "no graph")]
)
def test_check_does_not_pass_a_trace_with_nothing_in_it(steps, words, run):
    formats.save(Recording(steps), "run.gscope")
    status, _, errors = run("check", "run.gscope")
    assert (status, errors.count("\n")) == (2, 1)
    assert words in errors
    assert run("check", "run.gscope", "--json")[:2] == (2, "[]\n")


@pytest.mark.parametrize("arguments", ["steps", "check", "diff --step 0"])
def test_text_from_a_file_cannot_drive_the_terminal(arguments, run):
    _, printed, _ = run(*arguments.split(), with_finding("note", "слой\x1b[2J\r\n\x9b\u202e\ud800"))
    assert r"слой\x1b[2J\r\n\x9b\u202e\ud800" in printed


def test_a_terminal_that_knows_only_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = command("steps", with_finding("note", "é"), env=environment)
    assert r"\xe9" in done.stdout
    assert "+2 -1 ~3" in done.stdout


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "graphscope", "steps", lowering("run.gscope", "gelu")]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
