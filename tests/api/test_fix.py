"""How a Fix and a list of Fixes look: in a terminal, in Markdown, in a picture and on a page."""

import math
import re
from contextlib import nullcontext
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch
from executorch.exir import to_edge
from markdown_it import MarkdownIt
from torch import nn

import graphscope as gs
from graphscope.analysis.facts.fixes import FixFacts, Score, SearchPoint, Times
from graphscope.api.fix import Fix, Fixes
from graphscope.explorer import static_picture
from graphscope.explorer.opening import opening
from tests.api.fix_facts import SEARCH, WITH_A_SEARCH
from tests.cases import fixes
from tests.formats.samples import text_of_page

SVG = "{http://www.w3.org/2000/svg}"
FEWER_DELEGATES = FixFacts("delegation", "One pass helps.", "pass\n", ("DropIdleExpand",))


@pytest.fixture(scope="module")
def fix_with():
    return lambda facts: Fix(facts, *fixes.with_and_without_idle_copies(), nullcontext)


def table(fix):
    """By the name of each row, as a terminal shows it."""
    lines = str(fix).split("\n\n")[1].splitlines()[1:]
    rows = (re.split(r"  +", line) for line in lines)
    return {name: cells for name, *cells in rows}


def picture(fix):
    return ElementTree.fromstring(fix.summary.to_svg())


def searched(**fields):
    return replace(WITH_A_SEARCH, accuracy=replace(SEARCH, **fields))


def test_a_fix_prints_its_message_its_figures_and_its_code(fix_with):
    fix = fix_with(FEWER_DELEGATES)
    assert repr(fix) == "<Fix for delegation: One pass helps.>"
    assert str(fix).startswith("One pass helps.\n") and str(fix).endswith("\npass")
    rows = table(fix)
    assert list(rows) == ["accuracy", "size", "RAM", "delegates", "ops outside", "time"]
    assert rows["accuracy"] == ["not quantized", "not quantized", "same"]
    assert rows["delegates"] == ["5", "1", "−4"]
    assert rows["time"] == ["unknown", "unknown", "unknown"]


def test_every_form_has_the_same_figures_and_no_side_is_a_letter(fix_with, tmp_path):
    fix = fix_with(WITH_A_SEARCH)
    rows = [[name, *cells] for name, cells in table(fix).items()]
    assert rows[0] == ["accuracy", "4.1 dB", "24.3 dB", "+20.2 dB"]
    shown = opening(fix._content(), 0)
    assert shown["overview"]["fix"]["changes"]["rows"] == rows
    markdown, words = str(fix.summary), "|".join(picture(fix).itertext())
    for row in rows:
        assert f"| {' | '.join(row)} |" in markdown
        assert "|".join([*row[1:], row[0]]) in words
    assert "### Delegation before" in markdown
    assert "Where it acts: DropIdleExpand (only after)" in markdown
    labels = " ".join(step["label"] for step in shown["steps"])
    assert not re.search(r"(in|of) [AB]\b|gs\.improve", markdown + labels)
    assert fix.summary.to_svg(tmp_path / "fix.svg") == (tmp_path / "fix.svg").read_text()


def test_code_and_names_stay_text(fix_with):
    fix = fix_with(WITH_A_SEARCH)
    tokens = MarkdownIt().parse(str(fix.summary))
    assert [token.content for token in tokens if token.info == "python"] == [fix.code]
    assert "<b>" not in MarkdownIt().render(str(fix.summary))
    assert '    return ["```", "</pre>"]' in picture(fix).itertext()
    assert "<b>" not in Fixes([fix], "finished", ["<b>"], 2)._repr_html_()


@pytest.mark.parametrize(
    ("is_beyond_noise", "change"), [(True, "−5.0 ms (−25.0%)"), (False, "within the noise")]
)
def test_only_a_time_beyond_the_noise_is_a_gain(fix_with, is_beyond_noise, change):
    times = Times(None, "forward", 0.02, 0.015, 32, is_beyond_noise)
    fix = fix_with(replace(FEWER_DELEGATES, times=(times,)))
    assert table(fix)["time"] == ["20.0 ms", "15.0 ms", change]
    assert ("time 20.0 ms → 15.0 ms" in repr(Fixes([fix], "finished", [], 2))) == is_beyond_noise


def test_the_plot_has_the_trials_the_target_and_the_real_lowering(fix_with):
    root = picture(fix_with(WITH_A_SEARCH))
    points = {dot.findtext(f"{SVG}title"): dot for dot in root.iter(f"{SVG}circle")}
    real = points["2 layers in float: 24.3 dB in a real lowering\nlayers.1\n<b>&$x$"]
    trial = points["1 layer in float: 8.0 dB in a trial\n+ layers.1"]
    (target,) = root.findall(f".//{SVG}line[@class='g-goal']")
    assert float(real.get("cy")) < float(target.get("y1")) < float(trial.get("cy"))
    assert real.get("class") != trial.get("class")
    assert {"SQNR at the output, in dB", "layers in float"} <= set(root.itertext())


def test_a_metric_has_no_unit_and_a_missed_target_is_said(fix_with):
    scores = {"before": Score(0.61, True), "after": Score(0.875, False), "points": ()}
    fix = fix_with(searched(by_metric=True, target=0.9, **scores))
    assert table(fix)["accuracy"] == ["0.61", "0.875", "+0.265"]
    assert "Accuracy is your metric, in the runtime before and in PyTorch after." in str(fix)
    assert "the target of 0.9 is not reached" in str(fix.summary)


def test_a_point_that_is_no_number_stays_inside_the_plot(fix_with):
    points = SearchPoint(0, (), math.nan), SearchPoint(4, ("all",), math.inf)
    fix = fix_with(searched(before=Score(-math.inf, True), points=points))
    heights = [float(dot.get("cy")) for dot in picture(fix).iter(f"{SVG}circle")]
    assert (min(heights), max(heights)) == (28, 156)


def test_each_method_has_its_rows_and_they_share_the_size():
    traces = []
    for width in (400, 4):
        programs = {
            name: torch.export.export(nn.Linear(4, outputs), (torch.ones(4),))
            for name, outputs in (("encode", width), ("decode", 4))
        }
        with gs.record() as trace:
            to_edge(programs).to_executorch()
        traces.append(trace)
    times = (Times(None, "decode", 0.02, 0.01, 32, True),)
    rows = table(Fix(replace(FEWER_DELEGATES, times=times), *traces, nullcontext))
    assert [name for name in rows if "size" in name] == ["size"]
    assert rows["encode · RAM"][2].startswith("−") and rows["decode · RAM"][2] == "same"
    assert (rows["encode · time"][0], rows["decode · time"][0]) == ("unknown", "20.0 ms")


def test_the_step_of_a_fix_shows_the_diff_of_its_own_trace_which_knows_the_lineage(fix_with):
    fix = fix_with(FEWER_DELEGATES)
    (_, link), _ = fix._overview.fix.links
    own = fix.after._analysis.diff(fix.after.find("DropIdleExpand").index)
    assert fix._content().analysis.diff(link.step) is own


def test_a_static_output_that_is_too_large_keeps_the_plot(fix_with, monkeypatch):
    fix = fix_with(WITH_A_SEARCH)
    monkeypatch.setattr(static_picture, "MOST_BYTES", len(fix.summary.to_svg()) - 1)
    assert "<img" in static_picture.static_overview(fix._overview, "id")


def test_a_list_says_what_each_gains_and_why_the_search_stopped(fix_with):
    found = Fixes([fix_with(FEWER_DELEGATES)], "time limit", ["Folding gains nothing."], 3)
    for shown in (repr(found), found._repr_html_()):
        assert "delegates 5 → 1, ops outside 4 → 0" in shown and "One pass helps." in shown
        assert "The search ran out of time after 3 lowerings." in shown
        assert "Folding gains nothing." in shown


def test_an_empty_list_says_why():
    assert repr(Fixes([], "interrupted", ["Nothing is quantized."], 1)) == (
        "No fix was found. The search was interrupted after 1 lowering.\n- Nothing is quantized."
    )
    assert "none of the edits that can be tried gains" in Fixes([], "finished", [], 1)._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("source", [True, False])
def test_the_page_of_a_fix_names_the_users_files_only_with_source(fix_with, tmp_path, source):
    fix_with(FEWER_DELEGATES).to_html(tmp_path / "fix.html", source=source)
    text = text_of_page(tmp_path / "fix.html")
    assert "One pass helps." in text
    assert (fixes.__file__ in text) is source


@pytest.mark.slow
def test_a_trial_names_the_layers_that_it_quantizes_again(fix_with):
    points = *SEARCH.points[:2], SearchPoint(2, ("up", "down"), 24.9, dropped=("layers.1",))
    summary = str(fix_with(searched(points=points)).summary)
    assert "24.9 dB, with up, down, and without layers.1" in summary
