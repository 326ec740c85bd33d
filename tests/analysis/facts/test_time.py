"""Where does the time go?"""

import pytest
from executorch.devtools.etdump import schema_flatcc as etdump
from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc

import graphscope as gs

pytestmark = pytest.mark.slow


def dump(path, *runs, prefixed=False):
    """Each run is a list of names, instructions and nanoseconds."""

    def events(run):
        now = 1000
        for name, instruction, ticks in run:
            event = etdump.ProfileEvent(name, 0, instruction, -1, "", b"", now, now + ticks)
            yield etdump.Event(event, None, None)
            now += ticks

    data = [etdump.RunData("Execute", -1, [], list(events(run))) for run in runs]
    data = bytes(serialize_to_etdump_flatcc(etdump.ETDumpFlatCC(0, data)))
    prefix = len(data).to_bytes(4, "little") if prefixed else b""
    path.write_bytes(prefix + data)
    return path


def test_each_call_is_timed_on_the_host_under_its_module(asked):
    trace, _ = asked("slow_op", profile=True)
    modules = ["encode", "soften", "narrow", "blur", "decode"]
    assert [(row.module, row.origin) for row in trace.timing] == [(m, "host") for m in modules]
    # It does some fifty times the work of the next slowest.
    assert max(trace.timing, key=lambda row: row.seconds).path == "aten_avg_pool2d_default_1"
    assert "on this machine, not on the device" in str(trace.summary)


@pytest.mark.parametrize("prefixed", [False, True])
def test_an_etdump_goes_on_a_trace_and_on_a_bare_pte(asked, tmp_path, prefixed):
    trace, case = asked("slow_op", profile=True)
    saved, bare = tmp_path / "run.gscope", tmp_path / "model.pte"
    trace.save(saved)
    bare.write_bytes(case["pte"])
    names = ["DELEGATE_CALL", "OPERATOR_CALL"] * 2 + ["DELEGATE_CALL"]
    runs = [[(name, at, (at + 1) * k) for at, name in enumerate(names)] for k in (900, 1000, 5000)]
    device = dump(tmp_path / "run.etdump", *runs, prefixed=prefixed)
    for path in (saved, bare):
        rows = gs.load(path, etdump=device).timing
        assert [row.seconds for row in rows] == pytest.approx([1e-6, 2e-6, 3e-6, 4e-6, 5e-6])
        assert {row.origin for row in rows} == {"etdump"} and "avg_pool2d" in rows[3].target


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ([("OPERATOR_CALL", 0, 5)], "of another program: its instruction 0"),
        ([("OPERATOR_CALL", 40, 5)], "of another program: it times instruction 40"),
        ([("Method::init", -1, 5)], "EXECUTORCH_ENABLE_EVENT_TRACER"),
    ],
)
def test_an_etdump_that_does_not_fit_is_refused(asked, tmp_path, run, cause):
    _, case = asked("slow_op", profile=True)
    bare = tmp_path / "model.pte"
    bare.write_bytes(case["pte"])
    with pytest.raises(gs.GraphscopeError, match=cause):
        gs.load(bare, etdump=dump(tmp_path / "run.etdump", run))
