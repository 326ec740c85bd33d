"""Runs the Python examples of the README and the manual, and follows their links."""

import linecache
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from torch import nn

import graphscope as gs

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *MANUAL]
READERS = {
    "svg": ElementTree.parse,
    "gscope": gs.load,
    "pt2": gs.load,
    "html": lambda path: path.read_text(encoding="utf-8").index("</html>"),
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def conv_net():
    torch.manual_seed(0)
    layers = {"conv": nn.Conv2d(3, 8, 3), "norm": nn.BatchNorm2d(8), "relu": nn.ReLU()}
    model = nn.Sequential()
    for name, layer in layers.items():
        model.add_module(name, layer)
    return model.eval(), (torch.randn(1, 3, 8, 8),)


@pytest.fixture(scope="module")
def trace():
    from tests.cases.lowerings import _lower_to_xnnpack

    with gs.record() as trace:
        _lower_to_xnnpack(torch.export.export(*conv_net())).to_executorch()
    return trace


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, trace, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, inputs = conv_net()
    given = {"gs": gs, "torch": torch, "model": model, "inputs": inputs, "trace": trace}
    # The README's example must stand alone.
    names = {"__name__": "example", **({} if page == README else given)}
    for number, example in enumerate(examples(page)):
        # As in a notebook, the source of an example's classes can be read.
        name = f"<{page.name} {number}>"
        monkeypatch.setitem(linecache.cache, name, (0, None, example.splitlines(True), name))
        exec(compile(example, name, "exec"), names)
    code, printed = "".join(examples(page)), capsys.readouterr().out
    for said in re.findall(r"^print\(.*\n# (.*)", code, re.M):
        assert said in printed
    for name, suffix in re.findall(r'"([\w-]+\.(svg|gscope|html|pt2))"', code):
        READERS[suffix](tmp_path / name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """The names that GitHub gives to the headings of a page."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(README)}
    assert [page.name for page in MANUAL if page not in linked] == []
