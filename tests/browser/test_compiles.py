"""A compiled training step, in JupyterLab and on the offline page."""

import pytest
from playwright.sync_api import expect

import graphscope as gs
from tests.browser import lab
from tests.browser.controls import button, current_step, graph, inspector
from tests.cases import compiles

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trace():
    with gs.record() as trace:
        compiles.compiled_training()
    return trace


@pytest.fixture(scope="module", params=["notebook", "page"])
def shown(request, browser, tmp_path_factory, trace):
    folder = tmp_path_factory.mktemp("shown")
    if request.param == "notebook":
        trace.save(folder / "run.gscope")
        with lab.open_notebook(browser, folder) as notebook:
            yield notebook.show(f"import graphscope as gs; gs.load({str(folder / 'run.gscope')!r})")
        return
    trace.to_html(folder / "run.html")
    with browser.new_context(offline=True, viewport={"width": 1300, "height": 900}) as context:
        page = context.new_page()
        page.goto((folder / "run.html").as_uri())
        yield page.locator(".graphscope")


def follow(explorer, card, row):
    explorer.get_by_role("treeitem", name="Overview").click()
    rows = explorer.get_by_label(card, exact=True).get_by_role("row")
    rows.filter(has_text=row).get_by_role("link").click()
    lab.wait_until_shown(explorer)


def test_a_graph_break_leads_to_its_frame_and_its_line(shown):
    follow(shown, "graph breaks", "User-inserted")
    expect(current_step(shown)).to_contain_text("forward (compiles.py:")
    expect(inspector(shown)).to_contain_text("torch._dynamo.graph_break()")
    dump = inspector(shown).get_by_text("Developer debug context")
    expect(dump).to_be_hidden()
    inspector(shown).get_by_text("Dynamo's message").click()
    expect(dump).to_be_visible()


def test_a_saved_tensor_leads_to_its_node(shown):
    follow(shown, "saved for backward", "first")
    expect(inspector(shown)).to_contain_text("256 B for backward")


def test_a_kernel_is_a_group_with_its_source_and_stepping_follows_the_tree(shown):
    follow(shown, "kernels", "cos, mul")
    expect(graph(shown)).to_contain_text("cpp_fused_cos_mul_0")
    expect(inspector(shown)).to_contain_text("#include <torch/")
    button(shown, "Next step").click()
    expect(current_step(shown)).to_contain_text("forward, resumed")
