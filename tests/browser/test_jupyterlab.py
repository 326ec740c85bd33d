"""The explorer in a real JupyterLab. One server, one page and one kernel serve all these tests."""

import json
import os
import re

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.controls import (
    button,
    centre,
    current_step,
    export,
    go_to,
    graph,
    inspector,
    node,
    step,
)
from tests.browser.examples import HOSTILE

pytestmark = pytest.mark.slow

PRELUDE = """
import gc, pathlib, time, weakref
import graphscope as gs
from tests.browser import examples
from tests.cases import lowerings

with gs.record() as trace:
    lowerings.torch_only()
"""
WIDE = {"width": 1440, "height": 960}


@pytest.fixture(scope="module")
def session(browser, tmp_path_factory):
    with lab.open_notebook(browser, tmp_path_factory.mktemp("lab"), viewport=WIDE) as notebook:
        notebook.execute(PRELUDE)
        yield notebook


@pytest.fixture
def notebook(session):
    session.clear()
    session.errors.clear()
    yield session
    assert [error for error in session.errors if "blob:" in error] == []


@pytest.fixture
def explorer(notebook):
    return notebook.show("explorer = gs.show(trace)\nexplorer.step = explorer.step\nexplorer")


def test_record_a_faulty_executorch_lowering_and_find_the_culprit(notebook):
    notebook.run(
        "import contextlib\n"
        "with contextlib.suppress(Exception), gs.record() as faulty:\n"
        "    lowerings.stale_tag_faulty()"
    )
    explorer = notebook.show("faulty")
    expect(current_step(explorer)).to_contain_text("restore_provenance")
    expect(current_step(explorer).get_by_role("img", name="error")).to_be_visible()
    expect(node(explorer, "getitem_2", "changed")).to_be_in_viewport()
    expect(explorer.locator("[data-mark=error]")).to_have_count(2)

    details = explorer.get_by_role("tabpanel").get_by_role("button", name="details").first
    rest = explorer.get_by_role("tabpanel").locator(".x-rest").first
    expect(rest).to_be_hidden()
    details.click()
    expect(rest).to_be_visible()
    explorer.get_by_role("tabpanel").get_by_role("link", name="getitem_3").first.click()
    expect(inspector(explorer).get_by_role("heading")).to_have_text("getitem ~ changed")

    explorer.locator("[data-group][aria-expanded=false]").first.click()
    node(explorer, "lowered_module_0/aten_linear_default").get_by_text("linear", exact=True).click()
    expect(inspector(explorer)).to_contain_text("per channel, axis 0")
    expect(inspector(explorer).get_by_role("img", name="values)")).to_be_visible()
    expect(inspector(explorer)).to_contain_text("forward/lowered_module_0")
    inspector(explorer).get_by_role("link", name=re.compile("^round 1")).last.click()
    expect(current_step(explorer)).to_contain_text(re.compile("tagging|round 1"))

    explorer.get_by_role("tab", name="Delegates 1").click()
    expect(explorer.get_by_role("tabpanel")).to_contain_text("XnnpackBackend")


def test_step_by_tree_keys_and_slider_and_python_knows(notebook, explorer):
    go_to(explorer, "remove_clones")
    notebook.expect("trace.steps[explorer.step].name", "remove_clones")
    expect(node(explorer, "clone", "removed")).to_be_visible()
    notebook.page.keyboard.press("ArrowRight")
    notebook.expect("trace.steps[explorer.step].name", "ReluToClamp")
    node(explorer, "clamp_default", "added").click()
    notebook.expect("explorer.selected", "clamp_default")
    expect(inspector(explorer)).to_contain_text("aten.clamp.default")
    assert export(explorer) == ("ReluToClamp.svg", {"relu": "removed", "clamp_default": "added"})
    explorer.get_by_role("slider").fill("0")
    notebook.expect("explorer.step, explorer.selected", (0, "relu"))


def test_python_steps_and_selects(notebook, explorer):
    notebook.run("explorer.step = trace.find('replace_pattern').index\nexplorer.selected = 'mul'")
    expect(current_step(explorer)).to_contain_text("replace_pattern")
    expect(inspector(explorer).get_by_role("heading")).to_have_text("mul − removed")
    notebook.expect("explorer.selected", "mul")
    notebook.run("explorer.selected = None")
    expect(inspector(explorer).get_by_role("heading")).to_have_text("replace_pattern")


def test_the_selection_stays_still_and_follows_its_replacement(notebook, explorer):
    go_to(explorer, "remove_clones")
    node(explorer, "relu").click()
    place = centre(node(explorer, "relu"))
    notebook.page.keyboard.press("ArrowRight")
    notebook.page.keyboard.press("ArrowRight")
    notebook.expect("explorer.step, explorer.selected", (5, "clamp_default"))
    assert centre(node(explorer, "clamp_default")) == pytest.approx(place, abs=2)


def test_before_after_code_and_a_range(notebook, explorer):
    go_to(explorer, "remove_clones")
    button(explorer, "After").click()
    expect(node(explorer, "clone")).to_have_count(0)
    button(explorer, "Before").click()
    expect(node(explorer, "clone")).to_be_visible()
    expect(explorer.locator("[data-change]")).to_have_count(0)
    button(explorer, "Diff").click()
    step(explorer, "replace_pattern").click(modifiers=["Shift"])
    expect(node(explorer, "silu_default", "added")).to_be_visible()
    expect(node(explorer, "clone", "removed")).to_be_visible()
    button(explorer, "View").click()
    explorer.get_by_label("Show as FX code").check()
    explorer.get_by_label("Code", exact=True).get_by_text(re.compile(r"^\+ +silu_default")).click()
    notebook.expect("explorer.selected", "silu_default")


def test_the_tree_filters_by_name_and_by_node(explorer):
    explorer.get_by_label("Filter steps").fill("clamp")
    expect(explorer.get_by_role("treeitem")).to_contain_text(["PassManager", "ReluToClamp"])
    expect(explorer.get_by_role("treeitem")).to_have_count(2)
    explorer.get_by_label("Filter steps").fill("")
    node(explorer, "clone").click()
    button(explorer, "Steps that touch it").click()
    expect(step(explorer, "ReluToClamp")).to_have_count(0)
    expect(step(explorer, "remove_clones")).to_be_visible()


def test_search_opens_the_way_into_a_large_graph(notebook):
    explorer = notebook.show("explorer = gs.show(examples.deep())\nexplorer")
    expect(button(explorer, "Before")).to_be_hidden()
    expect(node(explorer, "_41_5")).to_have_count(0)
    explorer.get_by_label("Search nodes").fill("tanh 41.5")
    explorer.get_by_role("option").click()
    expect(node(explorer, "_41_5")).to_be_in_viewport()
    notebook.expect("explorer.selected", "_41_5")

    button(explorer, "View").click()
    button(explorer, "Expand all").click()
    expect(node(explorer, "_42_0")).to_be_in_viewport()
    assert explorer.locator("[data-node]").count() < 100
    button(explorer, "Focus").click()
    expect(node(explorer, "_41_0")).to_have_count(0)
    expect(node(explorer, "_41_4")).to_be_in_viewport()


def test_groups_open_and_close_in_place_by_mouse_and_keyboard(notebook):
    explorer = notebook.show("gs.show(examples.deep())")
    key = explorer.locator("[data-group][aria-expanded=false]").first.get_attribute("data-group")
    group = explorer.locator(f"[data-group={json.dumps(key, ensure_ascii=False)}]").first
    top = group.bounding_box()["y"]
    group.click()
    expect(group).to_have_attribute("aria-expanded", "true")
    assert group.bounding_box()["y"] == pytest.approx(top, abs=4)
    notebook.page.keyboard.press("Enter")
    expect(group).to_have_attribute("aria-expanded", "false")


def test_a_node_picked_in_before_is_the_same_node_in_the_diff(notebook, explorer):
    button(explorer, "Before").click()
    expect(node(explorer, "addmm")).to_have_count(0)
    node(explorer, "sigmoid").click()
    place = centre(node(explorer, "sigmoid"))
    button(explorer, "Diff").click()
    expect(node(explorer, "addmm")).to_be_visible()
    assert centre(node(explorer, "sigmoid")) == pytest.approx(place, abs=2)


def test_pan_fit_resize_and_full_screen(notebook, explorer):
    def drag(start, dx):
        notebook.page.mouse.move(*start)
        notebook.page.mouse.down()
        notebook.page.mouse.move(start[0] + dx, start[1], steps=3)
        notebook.page.mouse.up()

    def expect_relu_at(x):
        lab.until(lambda: abs(centre(node(explorer, "relu"))[0] - x) < 2, "the picture to move", 30)

    x, y = centre(node(explorer, "relu"))
    drag((x, y), 90)
    expect_relu_at(x + 90)
    notebook.expect("explorer.selected", None)
    button(explorer, "Fit").click()
    expect_relu_at(x)
    width = inspector(explorer).bounding_box()["width"]
    drag(centre(explorer.get_by_label("Resize the side panel")), -70)
    assert inspector(explorer).bounding_box()["width"] == pytest.approx(width + 70, abs=2)
    for full in (True, False):
        button(explorer, "Full screen").click()
        notebook.page.wait_for_function("full => !!document.fullscreenElement == full", arg=full)


def test_the_keyboard_reaches_nodes_and_does_not_reach_the_notebook(notebook, explorer):
    graph(explorer).focus()
    for key in ("End", "a", "b", "d", "d", "ArrowDown"):
        notebook.page.keyboard.press(key)
        lab.wait_until_shown(explorer)
    notebook.expect("explorer.step, explorer.selected is None", (5, False))
    expect(notebook.page.locator(".jp-CodeCell")).to_have_count(1)
    notebook.page.keyboard.press("?")
    expect(explorer.get_by_role("dialog", name="Keys")).to_contain_text("Previous or next step")


def test_the_wheel_scrolls_the_notebook_and_zooms_only_with_ctrl(notebook):
    explorer = notebook.show("display(trace.steps[1])\nprint('\\n' * 40)")
    page, box = notebook.page, node(explorer, "relu")
    size, top = box.bounding_box()["width"], explorer.bounding_box()["y"]
    graph(explorer).hover()
    page.mouse.wheel(0, 60)
    lab.until(lambda: explorer.bounding_box()["y"] < top - 30, "the notebook to scroll", 30)
    assert box.bounding_box()["width"] == pytest.approx(size)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -120)
    page.keyboard.up("Control")
    lab.until(lambda: box.bounding_box()["width"] > 1.2 * size, "the zoom", 30)


def test_a_narrow_dark_cell_keeps_most_room_for_the_graph(notebook, explorer):
    notebook.page.set_viewport_size({"width": 1080, "height": 800})
    notebook.theme("Dark")
    try:
        expect(explorer).to_have_attribute("data-theme", "dark")
        node(explorer, "addmm").get_by_text("addmm").first.click()
        expect(inspector(explorer)).to_contain_text("aten.addmm.default")
        expect(button(explorer, "Export SVG")).to_be_in_viewport(ratio=1)
        room = graph(explorer).bounding_box()["width"]
        assert room > explorer.bounding_box()["width"] / 2
        button(explorer, "Show or hide the step tree").click()
        assert graph(explorer).bounding_box()["width"] > room + 150
    finally:
        notebook.theme("Light")
        notebook.page.set_viewport_size(WIDE)


def test_prefetched_steps_work_while_the_kernel_is_busy(notebook, explorer):
    go_to(explorer, "remove_clones")
    # The kernel answers in order, so the next step has been fetched once the search is answered.
    explorer.get_by_label("Search nodes").fill("relu")
    expect(explorer.get_by_role("option").first).to_be_visible()
    flags = notebook.folder / "notebooks"
    busy = "pathlib.Path('busy').touch()\nwhile pathlib.Path('busy').exists(): time.sleep(0.05)"
    notebook.run(busy, wait=False)
    lab.until((flags / "busy").exists, "the cell to start")
    try:
        button(explorer, "Next step").click()
        expect(node(explorer, "clamp_default", "added")).to_be_visible()
        assert export(explorer)[0] == "ReluToClamp.svg"
        button(explorer, "Before").click()
        expect(explorer.get_by_role("status")).to_have_text("Waiting for the kernel…")
        button(explorer, "Next step").click()
        expect(node(explorer, "clamp_default")).to_be_hidden()
        button(explorer, "Export SVG").click()
    finally:
        with notebook.page.expect_download() as download:
            (flags / "busy").unlink()
    assert download.value.suggested_filename == "replace_pattern-before.svg"
    assert "<title>replace_pattern (Before)" in download.value.path().read_text()
    expect(explorer.get_by_role("status")).to_be_hidden()
    expect(node(explorer, "sigmoid")).to_be_visible()


def test_an_answer_that_the_server_dropped_is_asked_for_again(notebook, explorer):
    notebook.execute(
        "def drop_code(content, buffers):\n"
        "    if b'graph:' in buffers[0]: del explorer.send\n"
        "    else: type(explorer).send(explorer, content, buffers)\n"
        "explorer.send = drop_code"
    )
    graph(explorer).press("t")
    expect(explorer.get_by_label("Code", exact=True)).to_contain_text("aten.addmm.default")
    assert notebook.value("'send' in vars(explorer)") is False


def test_one_explorer_shown_twice_keeps_in_step_and_another_does_not(notebook, explorer):
    twin, other = notebook.show("explorer"), notebook.show("trace")
    go_to(twin, "ReluToClamp")
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    expect(current_step(other)).to_contain_text("Overview")


def test_a_cleared_or_rerun_output_frees_its_trace_but_a_held_explorer_lives(notebook, explorer):
    notebook.execute("trace.save('run.gscope')\nshown = []")
    notebook.show(
        "fresh = gs.load('run.gscope')\n"
        "shown.append(weakref.ref(fresh._analysis))\n"
        "display(fresh)\n"
        "del fresh"
    )
    notebook.execute(
        "def alive():\n    gc.collect()\n    return [ref() is not None for ref in shown]"
    )
    notebook.command("notebook:run-cell")
    notebook.expect("alive()", [False, True])
    notebook.command("notebook:clear-all-cell-outputs")
    notebook.expect("alive()", [False, False])
    go_to(notebook.show("explorer"), "ReluToClamp")
    notebook.expect("explorer.step", 4)


def test_an_explorer_that_is_scrolled_away_lives_on(notebook):
    explorer = notebook.show("display(trace.steps[1])")
    notebook.run("\n" * 200 + "print('far below')").get_by_text("far below").last.hover()
    expect(explorer).not_to_be_in_viewport()
    # Longer than the explorer takes to let go of a trace whose last view is gone.
    notebook.page.wait_for_timeout(2000)
    notebook.execute("gc.collect()")
    explorer.evaluate("root => root.getRootNode().host.closest('.jp-Cell').scrollIntoView()")
    button(explorer, "After").click()
    expect(node(explorer, "dropout")).to_have_count(0)
    expect(node(explorer, "addmm")).to_be_visible()


def test_a_comparison_opens_on_the_first_difference(notebook):
    notebook.execute(
        "import torch\n"
        "def exported(module):\n"
        "    with gs.record() as recorded:\n"
        "        torch.export.export(module, (torch.ones(2),))\n"
        "    return recorded"
    )
    explorer = notebook.show("gs.compare(exported(torch.nn.ReLU()), exported(torch.nn.Tanh()))")
    expect(node(explorer, "tanh", "added")).to_be_visible()
    expect(explorer.get_by_role("tabpanel")).to_contain_text("aten.relu")
    button(explorer, "A").click()
    expect(node(explorer, "tanh")).to_have_count(0)


def test_users_text_stays_text(notebook):

    explorer = notebook.show("gs.show(examples.hostile().steps[0])")
    explorer.locator("[data-change=changed]").first.click()
    expect(inspector(explorer)).to_contain_text(HOSTILE)
    expect(current_step(explorer)).to_contain_text(HOSTILE)
    expect(explorer.locator("img")).to_have_count(0)
    assert notebook.page.evaluate("window.struck") is None


def test_the_static_picture_shows_once_the_widget_is_gone(notebook, explorer):
    picture = notebook.page.get_by_alt_text("run_decompositions")
    expect(picture).to_be_attached()
    expect(picture).to_be_hidden()
    notebook.command("docmanager:save")
    assert notebook.path.stat().st_size < 30_000
    notebook.run("explorer.close()")
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.naturalWidth") > 100


def rows(explorer):
    return explorer.get_by_role("treeitem")


def show_saved(notebook, trace, shown="explorer"):
    trace.save(notebook.path.with_name("saved.gscope"))
    load = "saved = gs.load('saved.gscope')\nexplorer = gs.show(saved)"
    return notebook.show(f"{load}\nexplorer.step = explorer.step\n{shown}")


def test_before_is_inspected_and_searched_as_it_was(notebook):
    explorer = notebook.show("gs.show(examples.retargeted().steps[0])")
    node(explorer, "act", "changed").click()
    expect(inspector(explorer).get_by_role("heading")).to_have_text("tanh ~ changed")
    button(explorer, "Before").click()
    expect(inspector(explorer).get_by_role("heading")).to_have_text("relu ~ changed")
    explorer.get_by_label("Search nodes").fill("relu")
    expect(explorer.get_by_role("option")).to_have_text(["reluact"])
    explorer.get_by_label("Search nodes").fill("tanh")
    expect(explorer.get_by_role("listbox")).to_have_text("No matches in this step")


def test_a_range_grows_both_ways_and_python_ends_it(notebook, explorer):
    go_to(explorer, "ReluToClamp")
    expect(explorer.locator("header")).to_contain_text("step 4")
    for key, steps in (("Up", "3–4"), ("Up", "2–4"), ("Down", "3–4")):
        notebook.page.keyboard.press(f"Shift+Arrow{key}")
        expect(explorer.locator("header")).to_contain_text(f"steps {steps}")
    expect(node(explorer, "clone", "removed")).to_be_visible()
    notebook.run("explorer.step = 4")
    expect(current_step(explorer)).to_have_count(1)
    expect(node(explorer, "clone")).to_have_count(0)


def test_a_range_across_delegates_shows_the_whole_program(notebook, saved):
    explorer = show_saved(notebook, saved("multi_method"))
    explorer.get_by_label("Filter steps").fill("Pass")
    go_to(explorer, "FuseActivationPass")
    step(explorer, "SpecPropPass").click(modifiers=["Shift"])
    expect(node(explorer, "encode/lowered_module_0/aten_relu_default", "removed")).to_be_attached()
    expect(explorer.locator("[data-node][data-change=removed]")).to_have_count(1)
    expect(explorer.locator("[data-node][data-change=added]")).to_have_count(0)

    explorer.get_by_label("Filter steps").fill("export")
    rows(explorer).nth(0).click()
    rows(explorer).nth(1).click(modifiers=["Shift"])
    expect(explorer.get_by_role("alert")).to_contain_text("work on unrelated programs")


def test_a_method_has_its_own_tree_and_tables(notebook, saved):
    explorer = show_saved(notebook, saved("multi_method"))
    explorer.get_by_role("tab", name="Delegates 2").click()
    expect(rows(explorer).filter(has_text="export")).to_contain_text(["encode", "decode"])
    explorer.get_by_label("Method").select_option("decode")
    notebook.expect("saved.steps[explorer.step].method", "decode")
    expect(rows(explorer).filter(has_text="export")).to_have_count(1)
    expect(rows(explorer).filter(has_text="tagging")).to_have_count(1)
    expect(explorer.get_by_role("tab", name="Delegates 1")).to_be_visible()
    expect(explorer.get_by_role("tabpanel")).to_contain_text("decode/lowered_module_0")
    expect(explorer.get_by_role("tabpanel")).not_to_contain_text("encode")


def test_delegates_alike_share_a_row_and_one_switch_lists_the_quiet_steps(notebook):
    explorer = notebook.show("e = gs.show(examples.three_delegates())\ne.step = e.step\ne")
    expect(explorer.get_by_role("tree")).not_to_contain_text("changed nothing")
    expect(current_step(explorer)).to_contain_text("round 1 tagging · 3 tags")
    expect(step(explorer, "3 delegates")).to_contain_text("layers.*")
    expect(step(explorer, "delegate 1")).to_have_count(0)
    explorer.get_by_role("tree").press("ArrowDown")
    notebook.page.keyboard.press("Enter")
    expect(step(explorer, "delegate 1")).to_contain_text("layers.1")
    expect(step(explorer, "ops_to_not_decompose")).to_have_count(0)
    explorer.get_by_label(re.compile(r"show \d+ steps that changed nothing")).check()
    expect(step(explorer, "ops_to_not_decompose")).to_be_visible()


def test_a_link_clears_the_filter_that_hides_its_step(explorer):
    node(explorer, "relu").click()
    explorer.get_by_label("Filter steps").fill("clones")
    inspector(explorer).get_by_role("link", name="ReluToClamp").first.click()
    expect(current_step(explorer)).to_contain_text("ReluToClamp")
    expect(explorer.get_by_label("Filter steps")).to_have_value("")


def test_keys_work_after_their_pane_is_hidden(notebook, explorer):
    position = explorer.locator("header")
    panes = (
        (graph(explorer), "t"),
        (explorer.get_by_role("tree"), "["),
        (inspector(explorer), "]"),
    )
    for index, (pane, key) in enumerate(panes, 2):
        pane.press(key)
        expect(pane).to_be_hidden()
        notebook.page.evaluate(
            "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        )
        notebook.page.keyboard.press("ArrowRight")
        expect(position).to_contain_text(f"step {index}")


def test_the_panes_give_way_down_to_a_phone_where_a_pinch_zooms(notebook, explorer):
    page = notebook.page
    try:
        for width in (900, 390):
            page.set_viewport_size({"width": width, "height": 800})
            page.evaluate(f"jupyterapp.shell.{'expand' if width == 900 else 'collapse'}Left()")
            expect(explorer.get_by_role("tree")).to_be_hidden()
            notebook.execute("explorer.selected = 'relu'")
            expect(inspector(explorer)).to_contain_text("aten.relu.default")
            assert graph(explorer).bounding_box()["width"] > explorer.bounding_box()["width"] - 5
            graph(explorer).scroll_into_view_if_needed()
            expect(node(explorer, "relu")).to_be_in_viewport()
        size = node(explorer, "relu").bounding_box()["width"]
        x, y = centre(node(explorer, "relu"))
        screen = page.context.new_cdp_session(page)
        for kind, gap in (("touchStart", 15), ("touchMove", 30), ("touchMove", 45)):
            fingers = [{"x": x - gap, "y": y, "id": 0}, {"x": x + gap, "y": y, "id": 1}]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        lab.until(lambda: node(explorer, "relu").bounding_box()["width"] > 2 * size, "the zoom", 30)
        button(explorer, "Show or hide the step tree").click()
        go_to(explorer, "ReluToClamp")
        expect(explorer.get_by_role("tree")).to_be_hidden()
    finally:
        page.set_viewport_size(WIDE)
        page.evaluate("jupyterapp.shell.collapseLeft()")


def test_the_minimap_and_the_controls_stand_beside_the_picture(notebook):
    explorer = notebook.show("gs.show(examples.deep())")
    picture = explorer.locator(".x-svg").bounding_box()
    for part in (explorer.locator(".x-minimap"), button(explorer, "Zoom in")):
        assert part.bounding_box()["x"] >= picture["x"] + picture["width"]


def test_a_reloaded_notebook_is_live_and_a_reopened_one_shows_the_static_picture(notebook):
    recording = "with gs.record() as again:\n    lowerings.torch_only()\n"
    notebook.show(f"{recording}explorer = gs.show(again)\nexplorer")
    notebook.command("docmanager:save")
    page, picture = notebook.page, notebook.page.get_by_alt_text("Overview")
    # On a busy machine the widget manager may look for its models before the kernel is connected.
    for _ in range(3):
        page.reload()
        notebook.wait_until_open()
        explorer = page.locator(".graphscope")
        explorer.or_(page.get_by_text("model not found")).first.wait_for(state="attached")
        if explorer.count():
            break
    go_to(explorer, "ReluToClamp")
    notebook.expect("explorer.step", 4)
    expect(picture).to_be_hidden()
    assert "model not found" not in page.locator(".jp-Notebook").inner_text()
    # As after a restart, the kernel no longer has it.
    notebook.execute("explorer.close()")
    page.reload()
    notebook.wait_until_open()
    page.get_by_text("model not found").wait_for(state="attached")
    expect(picture).to_be_visible()
    assert "model not found" not in page.locator(".jp-Notebook").inner_text()


def test_a_notebook_run_with_no_browser_shows_the_static_picture(notebook):
    notebook.execute("trace.save('run.gscope')")
    path, page = notebook.path.with_name("batch.ipynb"), notebook.page
    cell = nbformat.v4.new_code_cell("import graphscope as gs\ngs.load('run.gscope')")
    batch = nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": lab.KERNEL})
    NotebookClient(batch).execute(cwd=path.parent, env=os.environ | {"PYTHONPATH": str(lab.ROOT)})
    assert "widgets" in batch.metadata
    nbformat.write(batch, path)
    NotebookNotary(data_dir=str(notebook.folder / "data")).sign(nbformat.read(path, 4))
    notebook.command("docmanager:open", path=path.name)
    try:
        notebook.wait_until_open(path.name)
        shown = page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")
        shown.locator(".jupyter-widgets, .jp-OutputArea-output .lm-Widget").first.wait_for(
            state="attached"
        )
        expect(shown.get_by_alt_text("Overview")).to_be_visible()
        expect(shown.locator(".graphscope")).to_have_count(0)
    finally:
        page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        notebook.command("docmanager:open", path=notebook.path.name)


def test_an_explorer_that_opens_while_the_browser_is_busy_hears_the_kernel(notebook):
    """anywidget gives up on a script that has not loaded after two seconds."""
    notebook.page.evaluate(
        """() => {
            const { createObjectURL } = URL;
            URL.createObjectURL = (blob) => {
                if (blob.type !== "text/javascript") return createObjectURL(blob);
                URL.createObjectURL = createObjectURL;
                const delay = "await new Promise((resolve) => setTimeout(resolve, 2500));";
                return createObjectURL(new Blob([delay, blob], { type: blob.type }));
            };
        }"""
    )
    explorer = notebook.show(
        "explorer = gs.show(trace)\ndisplay(explorer)\n"
        "explorer.step = trace.find('ReluToClamp').index"
    )
    expect(node(explorer, "clamp_default", "added")).to_be_visible()
    assert notebook.page.evaluate("URL.createObjectURL.toString().includes('native code')")
    go_to(explorer, "replace_pattern")
    notebook.expect("trace.steps[explorer.step].name", "replace_pattern")


def test_python_selects_in_the_graph_that_is_on_show(notebook):
    explorer = notebook.show("explorer = gs.show(examples.swapped_names().steps[0])\nexplorer")
    title = inspector(explorer).get_by_role("heading")
    notebook.run("explorer.selected = 'first'")
    expect(title).to_have_text("tanh")
    button(explorer, "Before").click()
    notebook.expect("explorer.selected", "second")
    notebook.run("explorer.selected = 'first'")
    expect(title).to_have_text("relu")
    notebook.run("explorer.selected = 'neg'")
    expect(title).to_contain_text("neg")
    expect(button(explorer, "Diff")).to_have_attribute("aria-pressed", "true")


def test_python_selects_within_a_range(notebook, explorer):
    go_to(explorer, "remove_clones")
    step(explorer, "replace_pattern").click(modifiers=["Shift"])
    lab.wait_until_shown(explorer)
    notebook.expect("trace.steps[explorer.step].name", "replace_pattern")
    # The range's last step alone has no such node.
    notebook.run("explorer.selected = 'relu'")
    expect(inspector(explorer).get_by_role("heading")).to_contain_text("relu")
    expect(explorer.locator(".x-title")).to_contain_text("remove_clones … replace_pattern")
