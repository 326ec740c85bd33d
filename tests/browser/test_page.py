"""The standalone page, opened from a file in a browser that is offline."""

import pytest
from playwright.sync_api import expect

import graphscope as gs
from graphscope.explorer import page as writer
from tests.browser import examples
from tests.browser.controls import button, current_step, export, go_to, inspector, node
from tests.browser.lab import settle


@pytest.fixture
def open_page(browser, tmp_path):
    context = browser.new_context(offline=True, viewport={"width": 1300, "height": 900})
    path, trouble = tmp_path / "run.html", []

    def open_page(trace):
        trace.to_html(path)
        page = context.new_page()
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri())
        return page.locator(".graphscope")

    yield open_page
    context.close()
    assert trouble == []


def test_step_inspect_search_and_export_offline(open_page, recorded):
    explorer = open_page(recorded("torch_only")[0])
    policy = explorer.page.locator("meta[http-equiv=Content-Security-Policy]")
    assert policy.get_attribute("content").startswith("default-src 'none'")
    explorer.get_by_label("Search nodes").fill("aten.relu")
    explorer.get_by_role("option").click()
    expect(inspector(explorer)).to_contain_text("aten.relu.default")
    inspector(explorer).get_by_role("link", name="ReluToClamp").first.click()
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    settle(explorer)
    assert export(explorer) == ("ReluToClamp.svg", {"relu": "removed", "clamp_default": "added"})
    node(explorer, "clamp_default").click()
    go_to(explorer, "replace_pattern")
    expect(inspector(explorer).get_by_role("heading")).to_have_text("clamp")
    button(explorer, "Before").click()
    expect(node(explorer, "silu_default")).to_have_count(0)


def test_it_opens_on_the_finding(open_page, recorded):
    explorer = open_page(recorded("schema_pass_faulty")[0])
    expect(current_step(explorer)).to_contain_text("ScalarsToTensors")
    expect(explorer.get_by_role("tabpanel")).to_contain_text("pass-raised")


def test_a_large_traces_page_says_what_it_leaves_out(open_page, recorded, monkeypatch):
    monkeypatch.setattr(writer, "SMALL_TRACE", 0)
    monkeypatch.setattr(writer, "MOST_SHEET_BYTES", 9000)
    explorer = open_page(recorded("torch_only")[0])
    expect(explorer).to_contain_text("There was no room for the last")
    button(explorer, "Before").click()
    expect(explorer.get_by_role("alert")).to_contain_text("holds this step's diff alone")
    go_to(explorer, "ReluToClamp")
    expect(explorer.get_by_role("alert")).to_contain_text("leaves out this step")


def test_search_opens_a_folded_group(open_page):
    module = examples.deep()
    with gs.record() as trace, gs.step("mark", module):
        list(module.graph.nodes)[1].meta["mark"] = True
    explorer = open_page(trace)
    settle(explorer)
    expect(node(explorer, "_41_5")).to_have_count(0)
    explorer.get_by_label("Search nodes").fill("tanh 41.5")
    explorer.get_by_role("option").click()
    expect(node(explorer, "_41_5")).to_be_in_viewport()


def test_users_text_stays_text(open_page):
    explorer = open_page(examples.hostile())
    explorer.locator("[data-change=changed]").first.click()
    expect(inspector(explorer)).to_contain_text(examples.HOSTILE)
    expect(explorer.locator("img")).to_have_count(0)


def test_a_trace_with_no_steps_says_so(open_page):
    with gs.record() as empty:
        pass
    expect(open_page(empty).page.get_by_text("This trace has no steps")).to_be_visible()
