import base64
import gc
import re
import weakref
from xml.etree import ElementTree

import ipywidgets
import pytest
import traitlets

import graphscope as gs


@pytest.fixture
def trace(saved):
    return saved("torch_only")


@pytest.fixture
def explorer(trace):
    explorer = gs.show(trace)
    yield explorer
    explorer.close()


@pytest.fixture
def outputs(monkeypatch):
    published = []
    monkeypatch.setattr(
        "IPython.display.publish_display_data", lambda data, _: published.append(data)
    )
    return published


def test_an_explorer_is_a_widget_that_adds_three_traits(explorer):
    assert isinstance(explorer, ipywidgets.DOMWidget)
    added = set(dir(explorer)) - set(dir(ipywidgets.DOMWidget))
    assert {name for name in added if not name.startswith("_")} == {"step", "selected", "overlay"}
    explorer.selected = "addmm"
    assert repr(explorer) == "<Explorer: step 1, run_decompositions, addmm selected>"


def test_the_selection_follows_its_node_when_python_steps(explorer, trace):
    explorer.selected = "relu"
    explorer.step = -1
    assert (explorer.step, explorer.selected) == (len(trace.steps) - 1, "clamp_default")


def test_a_node_that_the_step_removed_can_be_selected(explorer):
    explorer.selected = "dropout"
    assert explorer.selected == "dropout"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("step", 99, "there is no step 99; the last is 5"),
        ("step", "ReluToClamp", "step is an index into trace.steps, not a str"),
        ("step", True, "not a bool"),
        ("selected", 3, "selected is a node's path or None, not a"),
        ("selected", "sigmod", "has no node 'sigmod'; did you mean 'sigmoid'?"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(explorer, name, value, message):
    with pytest.raises(gs.GraphscopeError, match=re.escape(message)) as caught:
        setattr(explorer, name, value)
    assert isinstance(caught.value, traitlets.TraitError)
    assert (explorer.step, explorer.selected) == (1, None)


def test_display_adds_a_small_static_picture_of_the_current_step(explorer, trace, outputs):
    explorer.step = trace.find("ReluToClamp").index
    explorer._ipython_display_()
    widget, picture = outputs
    assert widget["application/vnd.jupyter.widget-view+json"]["model_id"] == explorer.model_id
    encoded = re.search('base64,(.*?)"', picture["text/html"]).group(1)
    svg = ElementTree.fromstring(base64.b64decode(encoded))
    assert svg.find(".//*[@data-node='clamp_default']").get("data-change") == "added"
    assert len(picture["text/html"]) < 20_000


def test_a_trace_with_no_steps_says_what_is_recorded(outputs):
    with pytest.warns(RuntimeWarning, match="no steps"), gs.record() as empty:
        pass
    explorer = gs.show(empty)
    explorer._ipython_display_()
    assert repr(explorer) == "<Explorer: no steps>"
    assert outputs[0]["text/plain"].startswith("This trace has no steps: nothing was recorded")


@pytest.mark.slow
def test_an_explorer_lives_as_long_as_an_output_or_the_user_holds_it(trace):
    def tell(kind):
        alive()._handle_custom_msg({"kind": kind}, [])
        gc.collect()

    held = gs.show(trace)
    alive = weakref.ref(held)
    tell("hidden")
    tell("shown")
    del held
    gc.collect()
    assert alive().comm is not None
    tell("hidden")
    assert alive() is None
