"""The overview and its overlays, in JupyterLab and on the offline page."""

from contextlib import nullcontext
from xml.etree import ElementTree

import pytest
import torch
from executorch.exir import to_edge
from playwright.sync_api import expect
from torch import nn

import graphscope as gs
from graphscope.api.fix import Fix
from tests.api.fix_facts import WITH_A_SEARCH
from tests.browser import lab
from tests.browser.controls import button, current_step, go_to, graph, inspector, node
from tests.cases import fixes, questions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trace():
    with gs.record(verify=True, profile=True) as trace:
        questions.outlier_layer()
    return trace


@pytest.fixture(scope="module")
def several():
    """One model, and another with two methods."""
    with gs.record() as trace:
        questions.weight_stored_twice()
        methods = {
            "narrow": torch.export.export(nn.Linear(4, 4), (torch.ones(4),)),
            "wide": torch.export.export(nn.Linear(4, 500, bias=False), (torch.ones(4),)),
        }
        to_edge(methods).to_executorch()
    return trace


@pytest.fixture(scope="module")
def fix():
    return Fix(WITH_A_SEARCH, *fixes.with_and_without_idle_copies(), nullcontext)


@pytest.fixture(scope="module")
def session(browser, tmp_path_factory, trace, several, fix):
    folder, permissions = tmp_path_factory.mktemp("lab"), ["clipboard-read", "clipboard-write"]
    with lab.open_notebook(browser, folder, permissions=permissions) as notebook:
        notebook.execute("import graphscope as gs")
        traces = {"trace": trace, "several": several, "before": fix.before, "after": fix.after}
        for name, recorded in traces.items():
            path = folder / f"{name}.gscope"
            recorded.save(path)
            notebook.execute(f"{name} = gs.load({str(path)!r})")
        notebook.execute(
            "from graphscope.api.fix import Fix\n"
            "from tests.api.fix_facts import WITH_A_SEARCH\n"
            "fix = Fix(WITH_A_SEARCH, before, after, None)"
        )
        yield notebook
        assert [error for error in notebook.errors if "blob:" in error] == []


@pytest.fixture(params=["notebook", "page"])
def show(request, browser, tmp_path):
    """Opens the trace of the fixture with that name."""
    if request.param == "notebook":
        notebook = request.getfixturevalue("session")
        notebook.clear()
        yield notebook.show
        return
    with browser.new_context(offline=True, viewport={"width": 1300, "height": 900}) as context:

        def show_page(name):
            request.getfixturevalue(name).to_html(tmp_path / "run.html")
            page = context.new_page()
            page.goto((tmp_path / "run.html").as_uri())
            return page.locator(".graphscope")

        yield show_page


@pytest.fixture
def explorer(show):
    return show("trace")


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
    go_to(explorer, "export")
    session.expect("explorer.step", 0)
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


def test_cards_links_overlays_and_tables_follow_the_chosen_model(show, several):
    explorer = show("several")

    def choice(name):
        return explorer.get_by_role("radio", name=name)

    expect(choice("TiedHead")).to_be_checked()
    expect(card(explorer, "size")).to_contain_text("stored twice")
    expect(explorer.get_by_role("tab", name="Delegates")).to_have_text("Delegates 2")
    choice("Linear · narrow").click()
    explorer.page.keyboard.press("ArrowDown")
    expect(choice("Linear · wide")).to_be_checked()
    expect(card(explorer, "size")).to_contain_text("8.0 kB")
    expect(card(explorer, "size")).not_to_contain_text("stored twice")
    expect(explorer.get_by_role("tab", name="Delegates")).to_have_text("Delegates 0")
    expect(explorer.get_by_role("tab", name="Constants")).to_have_text("Constants 1")
    card(explorer, "size").get_by_role("button", name="Show on the graph").click()
    last = [step for step in several.steps if step.name == "to_executorch"][-1]
    expect(current_step(explorer)).to_have_attribute("data-step", str(last.index))
    expect(inspector(explorer)).to_contain_text("wide/p_weight")
    go_to(explorer, "export")
    expect(explorer.get_by_role("tab", name="Delegates")).to_have_text("Delegates 2")
    go_to(explorer, "Overview")
    expect(choice("TiedHead")).to_be_checked()
    assert "Linear · wide" in exported_text(explorer)


def test_the_tables_begin_with_the_method_that_the_overview_shows(browser, tmp_path):
    inputs = (torch.ones(4),)
    with gs.record() as trace:
        methods = {
            "narrow": torch.export.export(nn.Linear(4, 4), inputs),
            "wide": torch.export.export(nn.Linear(4, 500, bias=False), inputs),
        }
        to_edge(methods).to_executorch()
    trace.to_html(tmp_path / "run.html")
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "run.html").as_uri())
        expect(page.get_by_role("radio", name="narrow")).to_be_checked()
        expect(page.get_by_role("tab", name="Constants")).to_have_text("Constants 2")


def test_a_card_unfolds_all_its_rows_with_their_links(explorer, trace):
    accuracy = card(explorer, "accuracy")
    expect(accuracy.get_by_role("row")).to_have_count(3)
    button(accuracy, "Show 3 more rows").click()
    expect(accuracy.get_by_role("row")).to_have_count(len(trace.accuracy))
    best = max(trace.accuracy, key=lambda row: row.rank)
    accuracy.get_by_role("link").last.click()
    expect(inspector(explorer)).to_contain_text(f"{best.own_sqnr:.1f} dB alone")


def test_show_on_the_graph_selects_what_the_card_blames(explorer, trace):
    card(explorer, "accuracy").get_by_role("button", name="Show on the graph").click()
    expect(inspector(explorer)).to_contain_text("blocks.0.down")
    ring = graph(explorer).locator(".x-ring").bounding_box()
    figures = graph(explorer).locator("[class*=g-on-heat]")
    boxes = [figure.bounding_box() for figure in figures.all()]
    touched = [box for box in boxes if overlaps(ring, box)]
    assert len(touched) == 1 and contains(ring, touched[0])
    go_to(explorer, "Overview")
    card(explorer, "memory").get_by_role("button", name="Show on the graph").click()
    (arena,) = trace.memory
    expect(inspector(explorer).locator(".x-subtitle")).to_have_text(arena.peak)
    expect(inspector(explorer)).not_to_contain_text("B bytes")


def overlaps(a, b):
    spans = (("x", "width"), ("y", "height"))
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in spans)


def contains(a, b):
    spans = (("x", "width"), ("y", "height"))
    return all(a[at] < b[at] and b[at] + b[size] < a[at] + a[size] for at, size in spans)


def test_the_picker_follows_a_link_into_another_method(show):
    explorer = show("several")
    explorer.get_by_role("radio", name="Linear · narrow").click()
    card(explorer, "size").get_by_role("button", name="Show on the graph").click()
    picker = explorer.get_by_label("Method", exact=True)
    expect(picker).to_have_value("narrow")
    go_to(explorer, "Overview")
    explorer.get_by_role("radio", name="Linear · wide").click()
    card(explorer, "size").get_by_role("link").first.click()
    expect(picker).to_have_value("wide")
    expect(node(explorer, "wide/p_weight")).to_be_visible()
    expect(graph(explorer).locator("[data-node^='narrow/']")).to_have_count(0)


def test_an_export_waits_for_the_overlay_that_it_is_named_after(session):
    session.clear()
    explorer = session.show("trace")
    card(explorer, "size").get_by_role("button", name="Show on the graph").click()
    lab.wait_until_shown(explorer)
    flag = session.folder / "notebooks" / "busy"
    busy = (
        "import os, time\nopen('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.05)"
    )
    session.run(busy, wait=False)
    lab.until(flag.exists, "the cell to start")
    try:
        button(explorer, "View").click()
        button(explorer, "Memory").click()
        expect(explorer.get_by_role("status")).to_have_text("Waiting for the kernel…")
        expect(explorer).to_have_attribute("data-stale", "true")
        button(explorer, "Export SVG").click()
    finally:
        with session.page.expect_download() as download:
            flag.unlink()
    assert download.value.suggested_filename == "to_executorch-memory.svg"
    assert "bytes of each op" in download.value.path().read_text()


def test_a_comparison_has_a_row_for_each_topic(session):
    session.clear()
    explorer = session.show("gs.compare(several, trace)")
    explorer.get_by_role("radio").last.click()
    expect(card(explorer, "Changes").get_by_role("row").nth(1)).to_contain_text("only in B")
    for topic in ("delegation", "accuracy", "size"):
        a, b = (card(explorer, f"{topic} of {side}").bounding_box() for side in "AB")
        assert a["y"] == b["y"] and a["x"] < b["x"]
    card(explorer, "accuracy of B").get_by_role("link", name="blocks.0.down").click()
    expect(node(explorer, "linear_2")).to_be_visible()
    expect(inspector(explorer).locator(".x-subtitle")).to_have_text("linear_2")


def test_a_fix_shows_its_figures_its_search_and_its_code_and_leads_to_the_diff(show, request):
    explorer = show("fix")
    expect(card(explorer, "Changes").get_by_role("row").nth(4)).to_have_text("delegates51−4")
    plot = card(explorer, "search").get_by_role("img")
    expect(plot).to_contain_text("target 20.0 dB")
    trial = plot.locator("circle").nth(2)
    trial.hover()
    expect(trial).to_have_text("1 layer in float: 8.0 dB in a trial + layers.1")
    assert "2 layers in float: 24.3 dB in a real lowering" in exported_text(explorer)
    if request.node.callspec.params["show"] == "notebook":
        button(explorer, "Copy the code").click()
        expect(button(explorer, "Copied")).to_be_visible()
        assert explorer.page.evaluate("navigator.clipboard.readText()") == WITH_A_SEARCH.code
    card(explorer, "delegation before").get_by_role("link").click()
    expect(button(explorer, "Before")).to_have_attribute("aria-pressed", "true")
    go_to(explorer, "Overview")
    card(explorer, "Overview").get_by_role("link", name="DropIdleExpand (only after)").click()
    expect(button(explorer, "Diff")).to_have_attribute("aria-pressed", "true")
    expect(graph(explorer).locator("[data-change=removed]").first).to_be_visible()


def test_picking_the_method_of_another_model_goes_to_that_model(show):
    explorer = show("several")
    findings = explorer.get_by_role("tab", name="Findings")
    count = findings.inner_text()
    assert count != "Findings 0"
    explorer.get_by_role("radio", name="Linear · wide").click()
    expect(findings).to_have_text(count)
    card(explorer, "size").get_by_role("link").first.click()
    expect(findings).to_have_text(count)
    explorer.get_by_label("Method", exact=True).select_option("forward")
    expect(explorer.get_by_role("tab", name="Delegates")).to_have_text("Delegates 2")
    expect(graph(explorer).locator("[data-node^='wide/']")).to_have_count(0)
