"""The offline page's main job, in Firefox: whoever reads a bug report chooses the browser."""

from xml.etree import ElementTree

import pytest

from tests.browser import firefox
from tests.browser.firefox import eventually

pytestmark = pytest.mark.slow

INSPECTOR = "[aria-label=Inspector]"
CURRENT_STEP = "[role=treeitem][aria-selected=true]"


def test_search_inspect_step_and_export(saved, tmp_path):
    path = tmp_path / "run.html"
    saved("torch_only").to_html(path)
    exported = tmp_path / "ReluToClamp.svg"
    with firefox.launch(tmp_path) as page:
        page.open(path.as_uri())
        page.type("[aria-label='Search nodes']", "aten.relu")
        page.click("[role=option]")
        eventually(lambda: "aten.relu.default" in page.text(INSPECTOR))

        page.click("[role=treeitem][title*=ReluToClamp]")
        page.click("[aria-busy=false] [data-node=clamp_default][data-change=added]")
        assert "ReluToClamp" in page.text(CURRENT_STEP)
        eventually(lambda: "aten.clamp.default" in page.text(INSPECTOR))

        page.click("[aria-label='Export SVG']")
        eventually(lambda: exported.exists() and exported.read_text().endswith("</svg>\n"))

    svg = ElementTree.parse(exported)
    changes = {part.get("data-node"): part.get("data-change") for part in svg.iter()}
    assert (changes["relu"], changes["clamp_default"]) == ("removed", "added")
    said = [line.text for line in svg.iterfind(".//{*}text")]
    assert said[:5] == ["ReluToClamp", "+", "added", "−", "removed"]
    assert "The graph is empty." not in said
