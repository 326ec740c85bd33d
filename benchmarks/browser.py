"""The explorer's speed on the 32-layer Llama, in a real JupyterLab in headless Chromium.

A time runs from the user's event to the first task after the frame that paints the new picture.
"""

import statistics
import tempfile
from pathlib import Path

import graphscope as gs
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
    const centre = {clientX: x + width / 2, clientY: y + height / 2, cancelable: true};
    const start = performance.now();
    for (const turn of turns) {
        stage.dispatchEvent(new WheelEvent("wheel", {...centre, ...turn}));
        await new Promise(requestAnimationFrame);
    }
    return (1000 * turns.length) / (performance.now() - start);
}"""
STRIDE = 4
"""A jump over this many steps goes further than the explorer prefetches."""
SAMPLE_EVERY = 5
PREFETCHED_STEPS = 40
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
        overview = notebook.page.evaluate(FIRST_PICTURE, "trace") / 1000
        figures.append(Figure("the overview on screen", f"{overview:.2f} s", "1 s", overview <= 1))
        figures += _stepping(notebook, trace, load)
        figures += _panning(notebook)
    return figures


def _stepping(notebook: lab.Notebook, trace: gs.Trace, load: str) -> list[Figure]:
    """Visits every step over the whole model, and one in five of those inside a backend."""
    steps = _steps_on_slider(trace)
    whole_model = [position for position, step in enumerate(steps) if not _in_backend(step)]
    sample = sorted({*whole_model, *range(0, len(steps), SAMPLE_EVERY)})
    cold = _cold_times(notebook, load, steps, sample)
    sampled = [ms for position, ms in cold.items() if position % SAMPLE_EVERY == 0]
    large = [cold[position] for position in whole_model]
    return [
        _percentile("step to painted picture, prefetched", _prefetched_times(notebook), 50),
        _percentile("step to painted picture, cold", sampled, 150),
        Figure(
            f"the same, cold, only the {len(large)} steps over the whole model",
            f"median {statistics.median(large):.0f} ms, slowest {max(large):.0f} ms",
        ),
    ]


def _steps_on_slider(trace: gs.Trace) -> list[gs.Step]:
    """Those that changed a graph, and the steps around them."""
    indices = {step.index for step in trace.steps if step.changed}
    for step in reversed(trace.steps):
        if step.index in indices and step.parent:
            indices.add(step.parent.index)
    return [step for step in trace.steps if step.index in indices]


def _cold_times(
    notebook: lab.Notebook, load: str, steps: list[gs.Step], sample: list[int]
) -> dict[int, float]:
    """The milliseconds for each position on the slider, with nothing prefetched for it."""
    # The explorer opens in the middle, on a step that is not sampled nor near a large one.
    opening = len(steps) // (2 * SAMPLE_EVERY) * SAMPLE_EVERY + 1
    times = {}
    for offset in range(STRIDE):
        notebook.clear()
        notebook.execute(load)
        explorer = notebook.show(f"trace.steps[{steps[opening].index}]")
        positions = [position for position in sample if position % STRIDE == offset]
        for position in positions:
            notebook.page.wait_for_timeout(PAUSE_MS)
            if abs(position - opening) >= STRIDE:
                times[position] = explorer.evaluate(STEP, position)
    return times


def _prefetched_times(notebook: lab.Notebook) -> list[float]:
    notebook.clear()
    explorer = notebook.show("trace.steps[0]")
    times = []
    for position in range(1, PREFETCHED_STEPS + 1):
        notebook.page.wait_for_timeout(2 * PAUSE_MS)
        times.append(explorer.evaluate(STEP, position))
    return times


def _in_backend(step: gs.Step | None) -> bool:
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
    lab.wait_until_shown(explorer)
    stage = graph(explorer)
    zoom_out = {"ctrlKey": True, "deltaY": 8}
    zoom_in = {"ctrlKey": True, "deltaY": -8}
    pan_forth = {"shiftKey": True, "deltaY": 25}
    pan_back = {"shiftKey": True, "deltaY": -25}
    zoom = stage.evaluate(FRAME_RATE, [zoom_out] * 70 + [zoom_in] * 70)
    pans = []
    for _ in range(5):
        pans.append(stage.evaluate(FRAME_RATE, [pan_forth] * 60 + [pan_back] * 60))
        stage.evaluate(FRAME_RATE, [zoom_out] * 9)
    measured = f"zoom {zoom:.0f}, pan {min(pans):.0f} to {max(pans):.0f} frames a second"
    return [Figure("pan and zoom, every op expanded", measured, "30", min(zoom, *pans) >= 30)]
