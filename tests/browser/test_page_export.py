"""Law 5: for every recorded case, the page exports the SVG that Python does."""

from collections import Counter
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from graphscope.explorer.opening import opening
from tests.analysis.conftest import asked  # noqa: F401 - `alone` needs it
from tests.analysis.test_laws import COMPILED, DISTINCT, alone  # noqa: F401
from tests.explorer.asking import ask

pytestmark = pytest.mark.slow

MOST_STEPS = 4
KEEP_DOWNLOADS = """
    URL.createObjectURL = blob => { window.saved = blob; return "" };
    HTMLAnchorElement.prototype.click = () => {};
"""
EXPORT = """async (root, address) => {
    if (address) {
        history.pushState(null, "", "#" + address);
        dispatchEvent(new PopStateEvent("popstate"));
    }
    while (root.getAttribute("aria-busy") === "true") await new Promise(done => setTimeout(done));
    window.saved = undefined;
    root.querySelector("[aria-label='Export SVG']").click();
    return window.saved.text();
}"""


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page(offline=True, viewport={"width": 1300, "height": 900})
    tab.add_init_script(KEEP_DOWNLOADS)
    yield tab
    tab.close()


def exported(tab, **address):
    """What Export SVG saves at an address; given none, of what is on show."""
    return tab.locator(".graphscope").evaluate(EXPORT, urlencode(address))


def from_python(trace, step, mode, **view):
    picture = ask(trace, "picture", step=step, mode=mode, view=view)
    head, tail = picture["frame"]
    return head + "".join(markup for _, markup in picture["parts"]) + tail


def contents(svg):
    """Its size, its text with the tooltips, and its nodes and groups, all in their order."""
    root = ElementTree.fromstring(svg)
    found = [root.get("viewBox")]
    for part in root.iter():
        if part.tag.endswith(("}text", "}title")):
            found.append("".join(part.itertext()))
        elif any(name.startswith("data-") for name in part.attrib):
            found.append(part.attrib)
    return found


def nodes_and_their_text(svg):
    """Leaves out the stubs: which edges are long enough for one depends on all that is open."""
    found = Counter()
    for part in ElementTree.fromstring(svg).iter():
        is_stub = any("g-stub" in shape.get("class", "") for shape in part)
        if not is_stub and {"data-node", "data-group", "data-overlay"} & set(part.attrib):
            found[(*part.attrib.values(), *part.itertext())] += 1
    return found


def heading_and_legend(svg):
    root = ElementTree.fromstring(svg)
    return [root.find("{*}text").text, *root.find("*[@aria-label='Legend']").itertext()]


def some_steps(trace):
    """The stages, those with a finding, and an even sample of those that changed something."""
    changed = [step for step in trace.steps if step.changed]
    chosen = [step for step in trace.steps if step.parent is None][-MOST_STEPS:]
    chosen += [finding.step for finding in trace.findings][:MOST_STEPS]
    chosen += changed[:: len(changed) // MOST_STEPS + 1]
    return sorted({step.index for step in chosen})


def check_click(tab, trace, step):
    """Opens a group that is closed. An edge then bends another way, but the boxes are the same."""
    if 'aria-expanded="false"' not in exported(tab, step=step, mode="after"):
        return
    tab.get_by_role("button", name="Fit").click()
    closed = tab.locator("[data-group][aria-expanded=false]").first
    key = closed.get_attribute("data-group")
    closed.dispatch_event("pointerdown", {"isPrimary": True})
    tab.locator("body").dispatch_event("pointerup")
    ours = exported(tab)
    theirs = from_python(trace, step, "after", opened=[key])
    assert nodes_and_their_text(ours) == nodes_and_their_text(theirs)
    assert heading_and_legend(ours) == heading_and_legend(theirs)


@pytest.mark.parametrize("name", [*DISTINCT, *COMPILED])
def test_the_page_exports_the_svg_that_python_does(name, alone, tab, tmp_path):  # noqa: F811
    trace = alone(name)
    trace.to_html(tmp_path / "run.html")
    tab.goto((tmp_path / "run.html").as_uri())
    start = opening(trace._content(), 0)
    overview = start["overview"]
    assert exported(tab, overview=0) == overview["svg"]

    steps = some_steps(trace)
    for step in steps:
        modes = ["after"] if start["steps"][step].get("plain") else ["before", "diff", "after"]
        for mode in modes:
            ours = exported(tab, step=step, mode=mode)
            assert contents(ours) == contents(from_python(trace, step, mode)), (step, mode)
    for method in start["methods"][1:]:
        ours = exported(tab, step=steps[-1], mode="after", method=method)
        assert contents(ours) == contents(from_python(trace, steps[-1], "after", method=method))
    for topic, measured in overview["measured"].items():
        ours = exported(tab, step=measured[0], mode="after", overlay=topic)
        assert contents(ours) == contents(from_python(trace, measured[0], "after", overlay=topic))
    check_click(tab, trace, steps[-1])
