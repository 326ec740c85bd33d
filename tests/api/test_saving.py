"""`save=` loses neither the new trace nor the earlier one, and tells a crash from any other end."""

import contextlib
import os
import resource
import shutil
import warnings
import zipfile
from pathlib import Path

import pytest
from torch import fx

import graphscope as gs
from graphscope import formats, verify
from graphscope.analysis.analysis import Analysis
from graphscope.capture.steps.instrument import Instrument

FILE = Path("run.gscope")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))


@pytest.fixture
def earlier():
    with gs.record(save=FILE):
        edit(5)
    return FILE.read_bytes()


def edit(times):
    module = fx.symbolic_trace(lambda x: x.relu())
    for number in range(times):
        with gs.step(f"edit{number}", module):
            list(module.graph.nodes)[1].meta["number"] = number
    return module


def after_a_crash_now():
    """What a crash at this moment would leave: the file as it is."""
    return gs.load(shutil.copy(FILE, "../crashed.gscope"))


def rules_of(trace):
    return [finding.rule for finding in trace.findings]


def files():
    return {file.name: file.read_bytes() for file in Path().iterdir()}


@contextlib.contextmanager
def room_for(size):
    """No file may grow past `size` bytes. Python ignores the signal, so the write fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_new_trace_replaces_the_earlier_one_and_keeps_its_permissions(earlier):
    FILE.chmod(0o600)
    with gs.record(save=FILE):
        edit(2)
    assert os.listdir() == ["run.gscope"]
    assert (len(gs.load(FILE).steps), FILE.stat().st_mode & 0o777) == (2, 0o600)


@pytest.mark.parametrize(
    "ending", [ImportError, SystemExit, pytest.param(KeyboardInterrupt, marks=pytest.mark.gaps)]
)
def test_a_block_that_stops_before_its_first_step_leaves_the_earlier_trace(ending, earlier):
    told = pytest.warns(RuntimeWarning, match="run.gscope is left as it was")
    with told, pytest.raises(ending), gs.record(save=FILE):
        raise ending
    assert files() == {"run.gscope": earlier}


def test_a_block_that_records_nothing_is_not_taken_for_the_earlier_run(earlier):
    with pytest.warns(RuntimeWarning) as told, gs.record(save=FILE):
        pass
    assert str(told[-1].message).endswith("run.gscope.earlier")
    assert gs.load(FILE).steps == []
    assert files()["run.gscope.earlier"] == earlier


def test_a_crash_leaves_the_earlier_trace_beside_the_journal(earlier):
    with gs.record(save=FILE):
        edit(1)
        assert rules_of(after_a_crash_now()) == ["crashed"]
        assert files()["run.gscope.earlier"] == earlier


def test_a_run_that_was_killed_before_its_first_step_does_not_push_out_the_trace(earlier):
    with gs.record(save=FILE):
        left_by_the_kill = files()
        edit(1)
    for name, data in left_by_the_kill.items():
        Path(name).write_bytes(data)
    with pytest.warns(RuntimeWarning), pytest.raises(SyntaxError), gs.record(save=FILE):
        raise SyntaxError
    assert files() == {"run.gscope": earlier}


@pytest.mark.gaps
def test_a_full_disk_leaves_the_earlier_trace(earlier):
    with pytest.warns(RuntimeWarning) as told, room_for(1500), gs.record(save=FILE):
        edit(60)
    assert "cannot write" in str(told[-2].message)
    assert files() == {"run.gscope": earlier}
    assert os.listdir("../tmp") == []


@pytest.mark.gaps
def test_a_full_disk_leaves_no_file_that_tells_of_a_crash():
    with pytest.warns(RuntimeWarning), room_for(1500), gs.record(save=FILE):
        edit(60)
    assert files() == {}


@pytest.mark.gaps
def test_a_disk_that_is_too_small_for_the_journal_may_hold_the_trace():
    with pytest.warns(RuntimeWarning), room_for(8000), gs.record(save=FILE):
        edit(60)
    assert (len(gs.load(FILE).steps), rules_of(gs.load(FILE))) == (60, [])


@pytest.mark.gaps
def test_a_crash_on_a_full_disk_blames_no_step():
    with pytest.warns(RuntimeWarning), gs.record(save=FILE):
        with gs.step("innocent", edit(1)), room_for(FILE.stat().st_size + 10):
            edit(1)
        crashed = after_a_crash_now()
    assert [step.error for step in crashed.steps] == [None, None]
    assert rules_of(crashed) == ["crashed"]
    assert "later steps are missing" in crashed.gaps[0]


def test_a_disk_with_no_room_at_all_is_refused_before_the_block(earlier):
    with pytest.raises(gs.GraphscopeError, match="cannot write"), room_for(0), gs.record(save=FILE):
        edit(1)
    assert files() == {"run.gscope": earlier}


def save_a_checkpoint(trace):
    trace.save(FILE)


def record_inside(_):
    with gs.record(save=FILE.absolute()):
        edit(1)


@pytest.mark.parametrize("write", [save_a_checkpoint, record_inside])
def test_a_second_writer_does_not_hide_a_crash(write, earlier):
    with gs.record(save=FILE) as trace:
        module = edit(3)
        write(trace)
        assert rules_of(after_a_crash_now()) == ["crashed"]
        with gs.step("fatal", module):
            (finding,) = after_a_crash_now().findings
        assert files()["run.gscope.earlier"] == earlier
    assert (finding.rule, finding.step.name) == ("crashed", "fatal")
    assert rules_of(gs.load(FILE)) == []


@pytest.mark.parametrize("meddle", [FILE.unlink, lambda: os.replace("other", FILE)])
def test_a_journal_that_another_program_takes_away_comes_back(meddle):
    Path("other").write_text("other")
    with gs.record(save=FILE):
        module = edit(3)
        meddle()
        with gs.step("fatal", module):
            crashed = after_a_crash_now()
    assert [step.name for step in crashed.steps] == ["edit0", "edit1", "edit2", "fatal"]


def test_a_failed_save_is_told_even_where_warnings_are_errors(capsys):
    os.mkdir("out")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with gs.record(save="out/run.gscope"):
            edit(2)
            shutil.rmtree("out")
    (spare,) = Path("../tmp").resolve().glob("graphscope-*/run.gscope")
    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith("out does not exist")
    assert second == f"graphscope: saved the trace to {spare} instead"
    assert len(gs.load(spare).steps) == 2


def test_a_pipe_whose_reader_has_gone_raises_nothing():
    reader, writer = os.pipe()
    with pytest.warns(RuntimeWarning) as told, gs.record(save=f"/dev/fd/{writer}"):
        edit(1)
        os.close(reader)
    os.close(writer)
    assert str(told[0].message).endswith("broken pipe")


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_trace_that_cannot_be_analysed_is_saved_all_the_same(monkeypatch):
    with pytest.warns(RuntimeWarning, match="could not analyse"), gs.record(save=FILE):
        edit(2)
        monkeypatch.setattr(Analysis, "counts", raising(ValueError()))
    assert zipfile.is_zipfile(FILE)
    assert len(gs.load(FILE).steps) == 2


class Interrupted(Instrument):
    def finish(self, *_):
        raise KeyboardInterrupt


@pytest.mark.gaps
def test_an_interrupt_in_the_checks_leaves_an_ordinary_trace(monkeypatch):
    monkeypatch.setattr(verify, "instruments", lambda *_: [Interrupted()])
    with pytest.raises(KeyboardInterrupt), gs.record(verify=True, save=FILE) as trace:
        edit(2)
    assert zipfile.is_zipfile(FILE)
    assert (len(trace.steps), len(gs.load(FILE).steps), rules_of(gs.load(FILE))) == (2, 2, [])


@pytest.mark.gaps
def test_an_interrupt_in_the_saving_itself_is_no_crash(monkeypatch):
    monkeypatch.setattr(formats, "save", raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt), gs.record(save=FILE):
        edit(2)
    left = gs.load(FILE)
    assert (len(left.steps), rules_of(left)) == (2, [])
    assert "stopped before it was saved whole" in left.gaps[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llama-3.2-1b", "llama-3.2-1b.rank{rank}"),
        ("resnet34", "resnet34.rank{rank}"),
        ("run{rank}", "run{rank}"),
        ("resnet34-0{rank}", "resnet34-0{rank}"),
        ("llama-3.2-1b-rank{rank}", "llama-3.2-1b-rank{rank}"),
        ("rank1-rank2", "rank1-rank2.rank{rank}"),
    ],
)
def test_each_rank_has_a_file_of_its_own(name, expected, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    for rank in "0123":
        monkeypatch.setenv("RANK", rank)
        with gs.record(save=f"{name.format(rank=rank)}.gscope"):
            edit(1)
    assert sorted(os.listdir()) == [f"{expected.format(rank=rank)}.gscope" for rank in "0123"]
