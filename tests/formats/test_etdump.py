"""ETDumps: real ones that ExecuTorch's runtime wrote, and those of a microcontroller."""

import json
from collections import defaultdict
from statistics import median

import pytest
from executorch.devtools.etdump import schema_flatcc as schema
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

import graphscope as gs
from graphscope.cli import main
from tests.formats.samples import FIXTURES

REAL = FIXTURES / "runtime"
LOADING = [("Method::init", -1, 0, 10, 90_000), ("Program::load_method", -1, 0, 0, 90_010)]


def real(name, **options):
    return gs.load(REAL / f"{name}.pte", etdump=REAL / f"{name}.etdp", **options)


def nanoseconds(trace):
    return {row.path: round(row.seconds * 1e9, 1) for row in trace.timing}


def time_card(trace, section=0):
    return next(card for card in trace._analysis.sections[section].cards if card.topic == "time")


def run_of(ticks, start=1000, period=2**64):
    """The events of one run. `ticks` has the name and the length of each instruction's event."""
    events, now = [], start
    for number, (name, length) in enumerate(ticks):
        events.append((name, 0, number, now % period, (now + length) % period))
        now += length
    return [*events, ("Method::execute", -1, 0, start % period, now % period)]


def waves(sin, cos, **options):
    return run_of([("native_call_sin.out", sin), ("native_call_cos.out", cos)], **options)


@pytest.fixture
def dump(tmp_path):
    def event(name, chain, instruction, start, end):
        timed = schema.ProfileEvent(name, chain, instruction, -1, "", b"", start, end)
        return schema.Event(timed, None, None)

    def write(*blocks):
        runs = [schema.RunData("", -1, [], [event(*row) for row in block]) for block in blocks]
        path = tmp_path / "device.etdp"
        path.write_bytes(bytes(serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, runs))))
        return path

    return write


def test_loading_is_no_run_and_a_method_that_never_ran_has_no_time():
    trace = real("methods")
    assert nanoseconds(trace) == {
        "forward/aten_sin": 4779,
        "forward/aten_cos": 1503,
        "grow/aten_exp": 422_613,
    }
    assert [row.seconds for row in trace.figures] == [7354e-9, 423_454e-9, None]
    assert time_card(trace, 2).caption == "Not measured: the ETDump has no run of this method."


@pytest.mark.parametrize("name", ["delegated", "branch"])
def test_the_times_are_those_that_executorchs_own_reader_gives(name):
    ticks = defaultdict(list)
    for block in deserialize_from_etdump_flatcc((REAL / f"{name}.etdp").read_bytes()).run_data:
        for event in (event.profile_event for event in block.events):
            if event.name and event.name.endswith("_CALL"):
                ticks[event.instruction_id].append(event.end_time - event.start_time)
    medians = [median(ticks[number]) for number in sorted(ticks)]
    assert list(nanoseconds(real(name)).values()) == medians


def test_the_card_has_one_total_its_spread_its_input_sizes_and_its_unit():
    card = time_card(real("delegated"))
    assert card.headline == "7 µs"
    assert card.note.startswith("Median of 5 runs, from 6 µs to 45 µs. Input sizes: [2, 4]. ")
    assert "nanoseconds are assumed" in card.note and "--clock-hz" in card.note
    assert card.rows[0].cells[0].path == "executorch_call_delegate"


def test_a_dump_does_not_tell_the_size_of_a_dynamic_input():
    note = time_card(real("methods"), 1).note
    assert note.startswith("One run, so the spread is unknown. The input sizes are unknown.")


def test_the_spread_of_many_runs_leaves_out_the_extremes(dump):
    runs = [waves(1000 * length, 0) for length in (900, *range(1, 20))]
    card = time_card(gs.load(REAL / "methods.pte", etdump=dump(*runs)))
    assert card.note.startswith("Median of 20 runs, 16 of them from 3 µs to 18 µs.")


def test_a_rare_slow_branch_does_not_outlast_the_whole_run():
    card = time_card(real("branch"))
    assert (card.headline, card.rows[0].cells[1].text) == ("1.1 ms", "1.0 ms")
    assert "Left out: 4 runs through faster branches." in card.note


def test_the_medians_of_the_ops_do_not_add_up_to_more_than_the_median_run(dump):
    runs = waves(9000, 1000), waves(1000, 9000), waves(9000, 9000)
    trace = gs.load(REAL / "methods.pte", etdump=dump(*runs))
    assert list(nanoseconds(trace).values()) == [5000, 5000]
    assert sum(row.seconds for row in trace.timing) <= trace.figures[0].seconds == 10e-6


def test_a_whole_run_that_stops_short_is_of_another_program(dump):
    shorter = dump(LOADING, run_of([("native_call_sin.out", 5)]))
    with pytest.raises(gs.GraphscopeError, match=r"lacks instruction 1 of 'forward', 'aten::cos"):
        gs.load(REAL / "methods.pte", etdump=shorter)


def test_a_dump_of_loading_alone_has_no_time(dump):
    with pytest.raises(gs.GraphscopeError, match="it has no op's time"):
        gs.load(REAL / "methods.pte", etdump=dump(LOADING))


def test_methods_that_a_dump_cannot_tell_apart_both_say_so(dump):
    trace = gs.load(REAL / "methods.pte", etdump=dump(run_of([("OPERATOR_CALL", 5)])))
    assert "fits several equally well" in time_card(trace, 1).note
    assert "fits several equally well" in time_card(trace, 2).caption


@pytest.mark.parametrize("length", [1000, 3_000_000_000])
def test_a_counter_of_32_bits_wraps_within_an_op_or_a_run(dump, length):
    run = waves(length, length, start=2**32 - 500, period=2**32)
    trace = gs.load(REAL / "methods.pte", etdump=dump(run))
    assert list(nanoseconds(trace).values()) == [length, length]
    assert trace.figures[0].seconds == 2 * length / 1e9
    assert "its counter wraps at 32 bits" in time_card(trace).note


def test_a_longer_counter_that_runs_backwards_is_damaged(dump):
    with pytest.raises(gs.GraphscopeError, match="an event that ends after its start"):
        gs.load(REAL / "methods.pte", etdump=dump(waves(-5, 1, start=2**40)))


def test_a_given_rate_replaces_the_nanoseconds():
    trace = real("delegated", clock_hz=1_000_000)
    assert trace.figures[0].seconds == 7063e-6
    assert time_card(trace).note.endswith("at 1 MHz, as given. 1.4 ms of the total is in no op.")


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf"), 10**400, "400e6", True])
def test_a_rate_that_is_no_positive_number_is_refused(rate):
    with pytest.raises(gs.GraphscopeError, match=r"clock_hz is .*, but must be a number from 1"):
        real("delegated", clock_hz=rate)


def test_a_rate_needs_a_dump():
    with pytest.raises(gs.GraphscopeError, match="there is no ETDump; give one as etdump"):
        gs.load(REAL / "delegated.pte", clock_hz=1e6)


@pytest.mark.parametrize(
    ("case", "second"),
    [("backend_ethos_u", "DELEGATE_CALL"), ("backend_cortex_m", "OPERATOR_CALL")],
)
def test_a_microcontrollers_ticks_stay_ticks_until_their_rate_is_given(
    recorded, dump, tmp_path, capsys, case, second
):
    pte, saved = tmp_path / "model.pte", tmp_path / "timed.gscope"
    pte.write_bytes(recorded(case)[1].buffer)
    device = dump(LOADING, run_of([("OPERATOR_CALL", 500), (second, 7000), ("OPERATOR_CALL", 500)]))
    gs.load(pte, etdump=device).save(saved, source=False)

    trace = gs.load(saved)
    rows = [(row.seconds, row.ticks) for row in (*trace.figures, *trace.timing)]
    assert rows == [(None, 8000), (None, 500), (None, 7000), (None, 500)]
    card = time_card(trace)
    assert (card.headline, card.rows[0].cells[1].text) == ("8,000 ticks", "7,000 ticks")
    assert "The unit is ticks (inferred)" in card.note

    gs.load(saved, clock_hz=1e6).save(saved)
    assert time_card(gs.load(saved)).headline == "8.0 ms"
    assert gs.load(saved, clock_hz=2e6).figures[0].seconds == 0.004

    capsys.readouterr()
    assert main(["report", str(pte), "--etdump", str(device), "--clock-hz", "4e6", "--json"]) == 0
    (figures,) = json.loads(capsys.readouterr().out)["figures"]
    assert (figures["seconds"], figures["ticks"]) == (0.002, None)
