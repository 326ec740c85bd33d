import pytest

from graphscope.analysis.diff.diff import diff
from graphscope.drawing.draw import to_svg
from graphscope.drawing.view import View
from tests.browser import chromium
from tests.drawing.graphs import graph, op, source, transformer, weight

pytestmark = pytest.mark.slow

NAMES = ["WWWWMMMM@@@@%%%%" * 3, "卷积层のレイヤー" * 6, "Щ_свёртка_Ж" * 4, "🙂" * 12, "i.l|" * 9]

# A text must lie within the first shape of the part that holds it.
OVERFLOWING = """() => [...document.querySelectorAll("svg > g > g > * text, svg > g > g > text")]
  .filter(text => !text.closest("[aria-label=Legend]"))
  .filter(text => {
    const shape = text.closest("svg > g > g").querySelector("rect").getBoundingClientRect();
    const own = text.getBoundingClientRect();
    return own.left < shape.left || own.right > shape.right || own.bottom > shape.bottom;
  }).map(text => text.textContent)"""
COLLIDING = """() => {
  const texts = [...document.querySelectorAll("text")].map(t => [t, t.getBoundingClientRect()]);
  return texts.flatMap(([text, a], index) => texts.slice(0, index)
    .filter(([, b]) => a.left < b.right && b.left < a.right && Math.abs(a.bottom - b.bottom) < 8)
    .map(([other]) => [text.textContent, other.textContent]));
}"""


@pytest.fixture(scope="module")
def page():
    with chromium.launch() as browser:
        yield browser.new_page()


def wide_names():
    nodes = [source("x")]
    for name in NAMES:
        call = op(name, name, nodes[-1].name, f"w{name}", tag=name, module=(name,))
        nodes += [weight(f"w{name}"), call]
    return graph(*nodes)


@pytest.mark.parametrize(
    "subject",
    [diff(None, wide_names()), diff(transformer(32), transformer(32, lambda _: "gelu"))],
    ids=["wide letters", "folded diff"],
)
def test_text_fits_in_a_real_browser(page, subject):
    page.set_content(to_svg(subject, View(), "fonts"))
    assert page.locator("text").count() > 25
    assert page.evaluate(OVERFLOWING) == []
    assert page.evaluate(COLLIDING) == []
