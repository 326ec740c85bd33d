"""A kept step's values in the inspector of a real JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.controls import current_step, inspector, node

pytestmark = pytest.mark.slow

PRELUDE = """
import graphscope as gs
from tests.experiments.rerun.value_passes import folded

trace = folded()
with gs.skip("FoldBatchNorm"):
    without = folded(keep=())
"""


@pytest.fixture(scope="module")
def notebook(browser, tmp_path_factory):
    with lab.open_notebook(browser, tmp_path_factory.mktemp("lab")) as notebook:
        notebook.execute(PRELUDE)
        yield notebook
        assert [error for error in notebook.errors if "blob:" in error] == []


def test_a_click_shows_the_channel_that_a_pass_got_wrong(notebook):
    notebook.clear()
    explorer = notebook.show("trace")
    expect(current_step(explorer).get_by_text("kept", exact=True)).to_be_visible()
    values = inspector(explorer).get_by_role("group", name="Values", exact=True)

    node(explorer, "relu").click()
    expect(values).to_contain_text("Differs: SQNR")
    expect(values).to_contain_text("5 of dim 1")
    expect(values.get_by_role("img", name="Histogram")).to_be_in_viewport()
    expect(values.get_by_role("row", name="NaNs").get_by_role("cell")).to_have_text(["0", "0"])

    node(explorer, "x").click()
    expect(values).to_contain_text("Identical")
    expect(values).not_to_contain_text("SQNR")

    node(explorer, "conv2d").click()
    values.get_by_role("link", name="batch_norm").click()
    expect(values).to_contain_text("It was removed, and is compared with conv2d")


def test_a_skipped_pass_is_in_the_tree_and_says_so(notebook):
    notebook.clear()
    explorer = notebook.show("without.find('export')")
    row = explorer.get_by_role("treeitem").filter(has_text="FoldBatchNorm")
    expect(row.get_by_text("skipped", exact=True)).to_be_visible()
