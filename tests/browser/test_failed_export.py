"""A model that a notebook's cell defines, and that `export` refuses."""

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.controls import inspector

pytestmark = pytest.mark.slow

CELL = """\
import contextlib, torch, graphscope as gs
class Scale(torch.nn.Module):
    def forward(self, x):
        count = (x > 0).sum().clamp(min=1).item()
        return x / count if count > 0 else x
with gs.record(verify=True) as trace, contextlib.suppress(RuntimeError):
    torch.export.export(Scale(), (torch.randn(4),))
"""


def test_the_explorer_and_its_page_open_on_the_cells_lines_and_the_node(browser, tmp_path):
    def check(explorer):
        banners = explorer.locator(".x-banners")
        expect(banners).to_contain_text("]:5 return x / count if count > 0 else x")
        expect(banners).to_contain_text("]:4 count = (x > 0).sum().clamp(min=1).item()")
        expect(banners).to_contain_text("Put torch._check(count > 0) before Cell [")
        expect(inspector(explorer).get_by_role("heading")).to_have_text("item")

    with lab.open_notebook(browser, tmp_path) as notebook:
        notebook.execute(CELL)
        notebook.execute(f"trace.to_html({str(tmp_path / 'failed.html')!r})")
        check(notebook.show("trace"))
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    page.goto((tmp_path / "failed.html").as_uri())
    check(page.locator(".graphscope"))
    page.close()
