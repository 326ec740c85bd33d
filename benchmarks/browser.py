"""The explorer's speed on the 32-layer Llama, in a real JupyterLab in headless Chromium.

A time runs from the user's event to the first task after the frame that paints the new picture.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.workloads import Figure, Workloads
from graphscope.explorer.opening import first_step
from tests.browser import chromium, lab
from tests.browser.controls import button, graph

PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
STEP = f"""async (root, position) => {{
    const slider = root.querySelector("input[type=range]");
    const shown = new Promise(done => {{
        const observer = new MutationObserver(() => {{
            if (root.getAttribute("aria-busy") === "false") done(observer.disconnect());
        }});
        observer.observe(root, {{attributeFilter: ["aria-busy"]}});
    }});
    const start = performance.now();
    slider.value = position;
    slider.dispatchEvent(new Event("input"));
    await shown;
    await ({PAINTED})();
    return performance.now() - start;
}}"""
FIRST_PICTURE = f"""async code => {{
    const cell = jupyterapp.shell.currentWidget.content.activeCell;
    cell.model.sharedModel.setSource(code);
    const start = performance.now();
    jupyterapp.commands.execute("notebook:run-cell");
    const host = () => cell.node.querySelector(".jp-OutputArea [data-lm-suppress-shortcuts]");
    const drawn = () => host()?.shadowRoot?.querySelector("[data-overview=true], [data-node]");
    while (!drawn()) await new Promise(requestAnimationFrame);
    await ({PAINTED})();
    return performance.now() - start;
}}"""
FRAME_RATE = """async (stage, turns) => {
    const {x, y, width, height} = stage.getBoundingClientRect();
    const at = {clientX: x + width / 2, clientY: y + height / 2, cancelable: true};
    const start = performance.now();
    for (const turn of turns) {
        stage.dispatchEvent(new WheelEvent("wheel", {...at, ...turn}));
        await new Promise(requestAnimationFrame);
    }
    return (1000 * turns.length) / (performance.now() - start);
}"""
STRIDE = 4
"""Further than the explorer prefetches."""
PAUSE_MS = 400


def run(workloads: Workloads) -> list[Figure]:
    path = workloads.trace_file("llama32").resolve()
    trace = workloads.trace("llama32")
    start = first_step(trace._content())
    load = f"trace = gs.load({str(path)!r})"
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium.launch() as browser,
        lab.open_notebook(browser, Path(folder)) as notebook,
    ):
        notebook.execute(f"import graphscope as gs\n{load}")
        first = notebook.page.evaluate(FIRST_PICTURE, f"trace.steps[{start}]") / 1000
        figures = [Figure("first picture, Llama-32", f"{first:.2f} s", "0.6 s", first <= 0.6)]
        notebook.clear()
        notebook.execute(load)
        first = notebook.page.evaluate(FIRST_PICTURE, "trace") / 1000
        figures.append(Figure("the overview on screen", f"{first:.2f} s", "1 s", first <= 1))
        figures += _stepping(notebook, trace, load)
        figures += _panning(notebook)
    return figures


def _stepping(notebook: lab.Notebook, trace, load: str) -> list[Figure]:
    """Visits every step over the whole model, and one in five of those inside a backend."""
    listed = {step.index for step in trace.steps if step.changed}
    for step in reversed(trace.steps):
        if step.index in listed and step.parent:
            listed.add(step.parent.index)
    stops = [trace.steps[index] for index in sorted(listed)]
    whole = [at for at, step in enumerate(stops) if not _in_backend(step)]
    sample = sorted({*whole, *range(0, len(stops), 5)})
    # A step that is not sampled, nor near one over the whole model.
    home = stops[len(stops) // 10 * 5 + 1]
    cold = {}
    for offset in range(STRIDE):
        notebook.clear()
        notebook.execute(load)
        explorer = notebook.show(f"trace.steps[{home.index}]")
        for at in (at for at in sample if at % STRIDE == offset):
            notebook.page.wait_for_timeout(PAUSE_MS)
            if abs(at - stops.index(home)) >= STRIDE:
                cold[at] = explorer.evaluate(STEP, at)
    notebook.clear()
    explorer = notebook.show("trace.steps[0]")
    prefetched = []
    for at in range(1, 41):
        notebook.page.wait_for_timeout(2 * PAUSE_MS)
        prefetched.append(explorer.evaluate(STEP, at))
    even = [ms for at, ms in cold.items() if at % 5 == 0]
    large = [cold[at] for at in whole]
    return [
        _percentile("step to painted picture, prefetched", prefetched, 50),
        _percentile("step to painted picture, cold", even, 150),
        Figure(
            f"the same, cold, only the {len(large)} steps over the whole model",
            f"median {statistics.median(large):.0f} ms, slowest {max(large):.0f} ms",
        ),
    ]


def _in_backend(step) -> bool:
    return step is not None and (step.kind == "preprocess" or _in_backend(step.parent))


def _percentile(work: str, times: list[float], target: int) -> Figure:
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    measured = f"p95 {p95:.0f} ms, median {statistics.median(times):.0f} ms, of {len(times)} steps"
    return Figure(work, measured, f"p95 {target} ms", p95 <= target)


def _panning(notebook: lab.Notebook) -> list[Figure]:
    """Pans at five zooms from readable to far out, and zooms all the way out and back."""
    notebook.clear()
    explorer = notebook.show("trace.steps[-1].after")
    button(explorer, "View").click()
    button(explorer, "Expand all").click()
    lab.settle(explorer)
    stage = graph(explorer)
    out, back = ({"ctrlKey": True, "deltaY": turn} for turn in (8, -8))
    zoom = stage.evaluate(FRAME_RATE, [out] * 70 + [back] * 70)
    pans = []
    for _ in range(5):
        down, up = ({"shiftKey": True, "deltaY": turn} for turn in (25, -25))
        pans.append(stage.evaluate(FRAME_RATE, [down] * 60 + [up] * 60))
        stage.evaluate(FRAME_RATE, [out] * 9)
    measured = f"zoom {zoom:.0f}, pan {min(pans):.0f} to {max(pans):.0f} frames a second"
    return [Figure("pan and zoom, every op expanded", measured, "30", min(zoom, *pans) >= 30)]
