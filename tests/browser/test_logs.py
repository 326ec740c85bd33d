"""A log of the runtime, pasted into the search, leads to its node: live and on the page."""

import pytest
import torch
from executorch.exir import to_edge
from playwright.sync_api import expect

import graphscope as gs
from tests.analysis.loading import exported
from tests.browser import lab
from tests.browser.controls import current_step, inspector, node
from tests.cases import loads

pytestmark = pytest.mark.slow

MISSING = """\
E 00:00:25.912500 executorch:operator_registry.cpp:277] kernel 'aten::sort.values' not found.
E 00:00:25.912566 executorch:method.cpp:819] Missing operator: [2] aten::sort.values
E 00:00:25.912600 executorch:method.cpp:1125] There are 1 instructions don't have corresponding \
operator registered. See logs for details
"""
LOGS = {
    MISSING: ["aten_sort_default"],
    "Error resizing tensor at input 0": ["x", "a/inputs_0", "b/inputs_0"],
    "Error resizing tensor at input 0\nset_inputs() for method 'b' failed": ["b/inputs_0"],
    "[op_addmm.cpp:40] Check failed": ["aten_addmm_default"],
    "[op_addmm.cpp:40]\nKernelCall failed at instruction 0:0 in operator aten::sin.out: 0x12": [
        "b/aten_sin_default"
    ],
}


@pytest.fixture(scope="module")
def trace():
    with gs.record() as trace:
        loads.no_kernel()
        to_edge({"a": exported(torch.relu), "b": exported(torch.sin)}).to_executorch()
    return trace


def paste(explorer, text):
    box = explorer.get_by_label("Search nodes")
    box.fill("")
    box.focus()
    explorer.page.keyboard.insert_text(text)
    return box


def follow_logs(explorer, trace):
    for log, paths in LOGS.items():
        assert [found.path for found in trace.locate(log)] == paths
        paste(explorer, log)
        expect(explorer.get_by_role("option").locator("span")).to_have_text(paths)
    explorer.get_by_role("listbox").get_by_role("option").click()
    expect(node(explorer, "b/aten_sin_default")).to_be_in_viewport()
    paste(explorer, MISSING).press("Enter")
    expect(current_step(explorer)).to_contain_text("to_executorch")
    expect(inspector(explorer)).to_contain_text("aten.sort.values")
    expect(node(explorer, "aten_sort_default")).to_be_in_viewport()


def test_on_the_page(browser, trace, tmp_path):
    trace.to_html(tmp_path / "run.html")
    page = browser.new_page()
    page.goto((tmp_path / "run.html").as_uri())
    follow_logs(page.locator("#explorer"), trace)


def test_in_jupyterlab(browser, trace, tmp_path):
    trace.save(tmp_path / "run.gscope")
    with lab.open_notebook(browser, tmp_path) as notebook:
        notebook.execute("import graphscope as gs")
        follow_logs(notebook.show(f"gs.load({str(tmp_path / 'run.gscope')!r})"), trace)
