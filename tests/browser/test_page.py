"""The offline page, opened from a file in a browser that is offline."""

import itertools
import re
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest
import torch
from playwright.sync_api import expect

import graphscope as gs
from tests.browser import examples
from tests.browser.controls import button, current_step, export, go_to, graph, inspector, node
from tests.browser.lab import wait_until_shown
from tests.explorer.asking import ask, text

pytestmark = pytest.mark.slow


@pytest.fixture
def open_page(browser, tmp_path):
    context = browser.new_context(offline=True, viewport={"width": 1300, "height": 900})
    path = tmp_path / "run.html"
    trouble = []

    def note_request(request):
        if request.url != path.as_uri():
            trouble.append(request.url)

    def open_page(trace, address="", keep=1.0, viewport=None):
        trace.to_html(path)
        data = path.read_bytes()
        path.write_bytes(data[: int(keep * len(data))])
        page = context.new_page()
        if viewport:
            page.set_viewport_size(viewport)
        page.on("request", note_request)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.goto(path.as_uri() + address)
        return page.locator(".graphscope")

    yield open_page
    context.close()
    assert trouble == []


def test_step_inspect_search_and_export_offline(open_page, recorded):
    explorer = open_page(recorded("torch_only")[0])
    policy = explorer.page.locator("meta[http-equiv=Content-Security-Policy]")
    assert policy.get_attribute("content").startswith("default-src 'none'")
    explorer.get_by_label("Search nodes").fill("aten.relu")
    explorer.get_by_role("option").first.click()
    expect(inspector(explorer)).to_contain_text("aten.relu.default")
    inspector(explorer).get_by_role("link", name="ReluToClamp").first.click()
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    wait_until_shown(explorer)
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


def paths_in(snapshot):
    paths = [node.path for node in snapshot.nodes]
    for subgraph in snapshot.subgraphs.values():
        paths += paths_in(subgraph)
    return paths


def without_plots(spans):
    return [span for span in spans if isinstance(span, str) or "svg" not in span]


def deep_trace():
    module = examples.deep()
    with gs.record() as trace, gs.step("mark", module):
        list(module.graph.nodes)[1].meta["mark"] = True
    return trace


def go(explorer, **address):
    explorer.page.evaluate("hash => { location.hash = hash }", urlencode(address))


@pytest.mark.parametrize("case", ["backend_xnnpack", "arm_div_faulty", "multi_method"])
def test_the_inspector_says_what_the_kernel_would(open_page, saved, case):
    trace = saved(case)
    explorer = open_page(trace)
    steps = [step for step in trace.steps if step.changed and step.before]
    for step, mode in zip(steps[::2], itertools.cycle(["before", "diff", "after"])):
        side = "before" if mode == "before" else "after"
        paths = paths_in(getattr(step, side))
        for path in paths[step.index % 3 :: max(1, len(paths) // 3)]:
            panel = ask(trace, "node", step=step.index, mode=mode, node={side: path})
            rows = [row for section in panel["sections"] for row in section["rows"]]
            go(explorer, step=step.index, mode=mode, node=path)
            # A plot is no text, and a finding's details are folded.
            expected = [text(without_plots(spans)).removesuffix("details") for _, spans in rows]
            expect(inspector(explorer).locator("dd")).to_contain_text(expected)
            expect(inspector(explorer).locator("dd")).to_have_count(len(rows))


def test_a_renamed_node_gives_its_other_name_and_the_steps_that_touch_it(open_page):
    module = torch.fx.symbolic_trace(lambda x: torch.tanh(torch.relu(x)))
    _, relu, tanh, _ = module.graph.nodes
    with gs.record() as trace:
        with gs.step("retarget", module):
            relu.name = "renamed"
            relu.target = torch.sigmoid
        with gs.step("elsewhere", module):
            tanh.target = torch.cos
    explorer = open_page(trace, "#step=0&mode=after&node=renamed")
    expect(inspector(explorer)).to_contain_text("was namedrelu")
    button(explorer, "Before").click()
    expect(inspector(explorer)).to_contain_text("renamed torenamed")
    expect(inspector(explorer)).not_to_contain_text("was named")
    button(explorer, "Steps that touch it").click()
    expect(explorer.get_by_role("treeitem")).to_contain_text(["retarget"])
    expect(explorer.get_by_role("treeitem")).to_have_count(1)


def test_search_finds_what_the_kernel_would(open_page, saved):
    trace = saved("backend_xnnpack")
    step = trace.find("XnnpackPartitioner").index
    explorer = open_page(trace, f"#step={step}")
    for query in ("conv", "tag0", "add", "tag0 relu", "i8[", "weight"):
        hits = ask(trace, "search", step=step, query=query)["hits"]
        explorer.get_by_label("Search nodes").fill(query)
        expect(explorer.get_by_role("option")).to_contain_text([path for _, path, _ in hits])


def test_search_gets_past_the_fiftieth_match(open_page):
    explorer = open_page(deep_trace(), "#mode=after")
    box = explorer.get_by_label("Search nodes")
    box.fill("tanh")
    expect(explorer.get_by_role("listbox")).to_contain_text("The first 50 of 60 matches")
    button(explorer, "Show all").click()
    explorer.get_by_role("option").nth(55).click()
    expect(explorer.page).to_have_url(re.compile("node=_55_5$"))

    box.fill("Tanh")
    expect(explorer.get_by_role("option")).to_have_count(50)
    explorer.get_by_role("option").last.click()
    box.press("Enter")
    expect(explorer.page).to_have_url(re.compile("node=_50_5$"))


def test_search_from_the_overview_looks_in_every_stage_and_says_which(open_page, saved):
    explorer = open_page(saved("backend_xnnpack"), "#overview")
    explorer.get_by_label("Search nodes").fill("tag0")
    expect(explorer.get_by_role("option").first).to_contain_text("in to_executorch")
    expect(explorer.get_by_role("listbox")).to_contain_text("stages of Sequential")
    explorer.get_by_label("Search nodes").fill("aten.conv2d")
    explorer.get_by_role("option").filter(has_text="in export").first.click()
    expect(current_step(explorer)).to_contain_text("export")
    expect(inspector(explorer)).to_contain_text("aten.conv2d.default")


def drawn(explorer):
    """The paths in the exported picture, which leaves out nothing that is out of view."""
    wait_until_shown(explorer)
    with explorer.page.expect_download() as download:
        button(explorer, "Export SVG").click()
    nodes = ElementTree.parse(download.value.path()).iterfind(".//*[@data-node]")
    return {part.get("data-node") for part in nodes}


def test_groups_open_one_at_a_time_and_close_again(open_page):
    explorer = open_page(deep_trace(), "#mode=after")
    at_first = drawn(explorer)
    explorer.locator("[data-group^='run:'][aria-expanded=false]").click()
    assert drawn(explorer) == at_first
    explorer.locator("[data-group='module:2']").click()
    assert drawn(explorer) - at_first == {f"_2_{layer}" for layer in range(6)}
    above, below = (node(explorer, f"_2_{layer}").bounding_box() for layer in (4, 5))
    following = explorer.locator("[data-group='module:3']").bounding_box()
    assert above["y"] + above["height"] < below["y"] < following["y"] - below["height"]
    explorer.locator("[data-group='module:2']").click()
    assert drawn(explorer) == at_first


def test_expanding_everything_draws_every_node(open_page, saved):
    trace = saved("backend_xnnpack")
    step = trace.find("XnnpackPartitioner")
    explorer = open_page(trace, f"#step={step.index}&mode=after")
    button(explorer, "View").click()
    button(explorer, "Expand all").click()
    assert drawn(explorer) == set(paths_in(step.after))


def test_arrow_keys_go_on_past_the_first_group(open_page):
    explorer = open_page(deep_trace(), "#mode=after&node=input_1")
    expect(inspector(explorer)).to_contain_text("input_1")
    for key, times, path in (("ArrowDown", 4, "_0_2"), ("ArrowUp", 4, "input_1")):
        for _ in range(times):
            graph(explorer).press(key)
        expect(explorer.page).to_have_url(re.compile(f"node={path}$"))


def test_the_address_holds_the_step_the_mode_and_the_node(open_page, saved):
    explorer = open_page(saved("torch_only"), "#step=4&mode=before&node=relu")
    page = explorer.page
    expect(page).to_have_title(re.compile(r"^\w+ · graphscope$"))
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    expect(inspector(explorer)).to_contain_text("aten.relu.default")
    button(explorer, "After").click()
    node(explorer, "clamp_default").click()
    go_to(explorer, "replace_pattern")
    expect(page).to_have_url(re.compile(r"#step=[5-9]&mode=after&node=clamp_default$"))
    page.go_back()
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    expect(inspector(explorer)).to_contain_text("aten.clamp.default")
    go(explorer, step="99999", mode="<b>", node="nowhere")
    expect(page).to_have_url(re.compile(r"#step=\d&mode=diff$"))


def test_a_link_to_what_the_page_lacks_says_so(open_page):
    module = torch.fx.symbolic_trace(lambda x: torch.relu(x))
    with gs.record() as trace, gs.step("outer", module):
        with gs.step("idle", module):
            pass
        with gs.step("retarget", module):
            list(module.graph.nodes)[1].target = torch.tanh
    explorer = open_page(trace, "#step=1")
    notice = explorer.locator(".x-lacks")
    expect(notice).to_contain_text(
        "Step 1, idle, changed nothing, so this page leaves it out. This is outer, the step around"
    )
    expect(current_step(explorer)).to_contain_text("outer")
    for address, said in (
        ({"step": 7}, "This trace has no step “7”."),
        ({"step": 2, "node": "<b>"}, "retarget has no node “<b>”."),
        ({"step": 2, "method": "decode"}, "This trace has no method “decode”."),
    ):
        go(explorer, **address)
        expect(notice).to_have_text(f"{said} Hide")
    go_to(explorer, "outer")
    expect(notice).to_be_hidden()
    go(explorer, step=2, node="relu")
    expect(inspector(explorer)).to_contain_text("torch.tanh")
    expect(notice).to_be_hidden()


@pytest.mark.parametrize(("width", "height"), [(844, 390), (667, 375)])
def test_a_phone_held_sideways_gives_most_of_its_height_to_the_picture(
    open_page, saved, width, height
):
    explorer = open_page(saved("schema_pass_faulty"), viewport={"width": width, "height": height})
    node(explorer, "getitem").click()
    expect(inspector(explorer)).to_be_in_viewport()
    picture = graph(explorer).bounding_box()
    assert picture["height"] > 0.55 * height
    assert picture["width"] > 0.55 * width


def test_what_it_leaves_out_has_no_button(open_page, saved):
    explorer = open_page(saved("backend_xnnpack"), "#mode=diff")
    explorer.locator("[data-node]").first.click()
    button(explorer, "View").click()
    expect(button(explorer, "Expand all")).to_be_visible()
    for words in ("Focus", "Colour by", "Simplify", re.compile("show \\d+ steps")):
        expect(explorer.get_by_text(words, exact=True)).to_be_hidden()


@pytest.mark.parametrize("keep", [0.1, 0.5, 0.99])
def test_a_file_that_was_cut_off_says_so(open_page, saved, keep):
    page = open_page(saved("torch_only"), keep=keep).page
    expect(page.get_by_text("the file was cut off")).to_be_visible()


def test_search_opens_a_folded_group(open_page):
    explorer = open_page(deep_trace())
    wait_until_shown(explorer)
    expect(node(explorer, "_41_5")).to_have_count(0)
    explorer.get_by_label("Search nodes").fill("tanh 41.5")
    explorer.get_by_role("option").click()
    expect(node(explorer, "_41_5")).to_be_in_viewport()


def test_users_text_stays_text(open_page):
    explorer = open_page(examples.hostile(), "#step=0")
    explorer.locator("[data-change=changed]").first.click()
    expect(inspector(explorer)).to_contain_text(examples.HOSTILE)
    expect(explorer.locator("img")).to_have_count(0)


def test_a_trace_with_no_steps_says_so(open_page):
    with gs.record() as empty:
        pass
    expect(open_page(empty).page.get_by_text("This trace has no steps")).to_be_visible()
