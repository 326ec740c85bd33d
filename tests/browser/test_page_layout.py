"""What the page lays out when groups open and close is as sound as what Python lays out."""

from random import Random

import pytest

from graphscope.analysis.analysis import Analysis
from graphscope.drawing.picture import Part, Picture, Rect
from graphscope.explorer.content import Content
from graphscope.explorer.offline.page import page
from graphscope.model import Recording, Step
from tests.drawing.geometry import drawn, faults, groups, loose_ends, sides
from tests.drawing.graphs import edited, random_graph, transformer

pytestmark = pytest.mark.slow

ASK = """question => document.getElementById("explorer").source.ask("picture", question)"""
RANDOM_STEPS = 20


def steps():
    """Random edits of random graphs, and then of a model with layers and a mask that all read."""
    pairs = []
    for seed in range(RANDOM_STEPS):
        random = Random(seed)
        before = random_graph(random, random.randrange(20, 120))
        pairs.append((before, edited(before, random)))
    pairs.append((transformer(12), transformer(12, lambda layer: "gelu" if layer % 5 else "relu")))
    pairs.append((transformer(30, modules=False), edited(transformer(30, modules=False), random)))
    return [
        Step(index, "edit", "pass", before=old, after=new) for index, (old, new) in enumerate(pairs)
    ]


ANALYSIS = Analysis(Recording(steps=tuple(steps())))
every_step = pytest.mark.parametrize("step", range(len(ANALYSIS.steps)))


@pytest.fixture(scope="module")
def lay_out(browser, tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "run.html"
    path.write_text(page(Content(ANALYSIS)), "utf-8")
    tab = browser.new_page(offline=True)
    tab.goto(path.as_uri())
    tab.locator(".graphscope").wait_for()

    def lay_out(step, mode, **view):
        answer = tab.evaluate(ASK, {"step": step, "mode": mode, "view": view})
        places = {
            name: {key: Rect(*area) for key, area in answer[name]}
            for name in ("nodes", "removed", "groups")
        }
        parts = tuple(Part(Rect(*bounds), markup) for bounds, markup in answer["parts"])
        return Picture(answer["width"], answer["height"], parts, **places, changes=(), outline=())

    yield lay_out
    tab.close()


def all_faults(picture):
    return faults(picture) + loose_ends(picture)


@every_step
def test_a_whole_graph_has_every_node_and_sound_geometry(lay_out, step):
    picture = lay_out(step, "after", expand="all")
    paths = {path for path, _ in ANALYSIS.steps[step].after.walk()}
    assert drawn(picture) == {(path, None) for path in paths}
    assert set(picture.nodes) == paths
    assert all_faults(picture) == []


@every_step
def test_a_whole_diff_has_every_node_of_both_sides_and_sound_geometry(lay_out, step):
    picture = lay_out(step, "diff", expand="all")
    assert drawn(picture) == sides(ANALYSIS.diff(step))
    assert all_faults(picture) == []


@every_step
def test_a_folded_diff_reveals_any_node(lay_out, step):
    assert all_faults(lay_out(step, "diff", expand="none")) == []
    path, kind = Random(step).choice(sorted(sides(ANALYSIS.diff(step)), key=str))
    picture = lay_out(step, "diff", expand="none", reveal=[path])
    assert path in (picture.removed if kind == "removed" else picture.nodes)
    assert all_faults(picture) == []


@every_step
def test_each_click_on_a_group_toggles_it_and_leaves_sound_geometry(lay_out, step):
    random = Random(step)
    mode = random.choice(["before", "diff"])
    is_open = groups(lay_out(step, mode))
    chosen = {}
    for _ in range(6):
        key = random.choice(sorted(is_open))
        chosen[key] = not is_open[key]
        opened = [key for key, wanted in chosen.items() if wanted]
        closed = [key for key, wanted in chosen.items() if not wanted]
        picture = lay_out(step, mode, opened=opened, closed=closed)
        is_open = groups(picture)
        assert is_open[key] == chosen[key]
        assert all_faults(picture) == []
