"""The overview and its overlays, in JupyterLab and on the offline page."""

from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import graphscope as gs
from tests.browser import lab
from tests.browser.controls import button, current_step, go_to, graph, inspector, node
from tests.cases import questions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trace():
    with gs.record(verify=True, profile=True) as trace:
        questions.outlier_layer()
    return trace


@pytest.fixture(scope="module")
def session(browser, tmp_path_factory, trace):
    folder, permissions = tmp_path_factory.mktemp("lab"), ["clipboard-read", "clipboard-write"]
    trace.save(folder / "run.gscope")
    with lab.open_notebook(browser, folder, permissions=permissions) as notebook:
        notebook.execute(
            f"import graphscope as gs; trace = gs.load({str(folder / 'run.gscope')!r})"
        )
        yield notebook
        assert [error for error in notebook.errors if "blob:" in error] == []


@pytest.fixture(params=["notebook", "page"])
def explorer(request, browser, tmp_path, trace):
    if request.param == "notebook":
        (notebook := request.getfixturevalue("session")).clear()
        yield notebook.show("trace")
        return
    trace.to_html(tmp_path / "run.html")
    with browser.new_context(offline=True, viewport={"width": 1300, "height": 900}) as context:
        (page := context.new_page()).goto((tmp_path / "run.html").as_uri())
        yield page.locator(".graphscope")


def card(explorer, topic):
    return explorer.get_by_role("region", name=topic, exact=True)


def exported_text(explorer):
    with explorer.page.expect_download() as download:
        button(explorer, "Export SVG").click()
    return " ".join(ElementTree.parse(download.value.path()).getroot().itertext())


def test_a_trace_opens_on_its_answers_and_each_leads_to_its_node(explorer):
    expect(current_step(explorer)).to_have_text("Overview")
    expect(card(explorer, "Overview")).to_contain_text("Quantizing blocks.0.down costs")
    assert "Quantizing blocks.0.down costs" in exported_text(explorer)
    card(explorer, "accuracy").get_by_role("link", name="blocks.0.down").click()
    expect(current_step(explorer)).to_contain_text("convert_pt2e")
    expect(inspector(explorer)).to_contain_text("4.5 dB alone")
    expect(node(explorer, "linear_2")).to_be_visible()
    assert "< 10 dB" in exported_text(explorer)
    button(explorer, "Diff").click()
    expect(explorer.get_by_text("< 10 dB")).to_have_count(0)
    go_to(explorer, "Overview")
    card(explorer, "accuracy").locator("[data-link='5']").click()
    expect(inspector(explorer)).to_contain_text("head")
    go_to(explorer, "export")
    explorer.press("ArrowLeft")
    expect(card(explorer, "size")).to_be_visible()


@pytest.mark.parametrize(("topic", "unit"), [("size", "kB"), ("memory", "kB"), ("time", "s")])
def test_show_on_the_graph_prints_the_figures(explorer, topic, unit):
    card(explorer, topic).get_by_role("button", name="Show on the graph").click()
    expect(current_step(explorer)).to_contain_text("to_executorch")
    expect(graph(explorer).locator("[class*=g-on-heat]").first).to_contain_text(unit)


def test_the_overlay_is_a_trait(session):
    session.clear()
    explorer = session.show("explorer = gs.show(trace)\nexplorer")
    button(explorer, "Copy as Markdown").click()
    expect(button(explorer, "Copied")).to_be_visible()
    copied = session.page.evaluate("navigator.clipboard.readText()")
    assert copied == session.value("str(trace.summary)")
    session.run("explorer.overlay = 'memory'")
    expect(current_step(explorer)).to_contain_text("to_executorch")
    button(explorer, "View").click()
    button(explorer, "Accuracy").click()
    session.expect(
        "explorer.overlay, trace.steps[explorer.step].name", ("accuracy", "convert_pt2e")
    )
    button(explorer, "Hide").click()
    session.expect("explorer.overlay", None)


def test_a_finding_is_copied_as_a_bug_report(explorer):
    explorer.page.evaluate(
        "() => { navigator.clipboard.writeText = async t => { window.copied = t } }"
    )
    explorer.get_by_role("tab", name="Findings").click()
    button(explorer, "Copy as a bug report").click()
    expect(button(explorer, "Copied")).to_be_visible()
    assert explorer.page.evaluate("copied").startswith("### Quantizing blocks.0.down costs")
    explorer.page.evaluate("delete navigator.clipboard.writeText")
