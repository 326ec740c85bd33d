"""Remakes the screenshots in docs/images/, in a real JupyterLab.

`python -m benchmarks.screenshots [FOLDER]`; the folder keeps the recorded traces between runs.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import Workloads
from tests.browser import chromium, lab
from tests.browser.controls import button, inspector

IMAGES = lab.ROOT / "docs" / "images"
SCREEN = {"viewport": {"width": 1540, "height": 1400}, "device_scale_factor": 1.25}
RECORD = """
from tests.cases import lowerings
with gs.record(verify=True) as trace:
    lowerings.backend_xnnpack()
"""
KEPT = """
from tests.experiments.rerun.value_passes import folded
trace = folded()
"""
FIX = """
from tests.cases.fixes import outliers_in_the_stream
(fix,) = gs.improve(*outliers_in_the_stream(), target=25, topics="accuracy")
"""
PRETRAINED = """
from benchmarks.pretrained import lower, pretrained, quantized
model, inputs = pretrained("minilm")
with gs.record(verify=True, profile=True) as trace:
    lower(quantized("minilm", model, inputs), inputs)
"""


@dataclass(frozen=True, kw_only=True)
class StepShot:
    """A screenshot of one step, with a node selected."""

    image: str
    theme: str
    code: str
    """It defines `trace`."""
    step: str
    query: str
    """The first node that a search for this finds is selected."""
    shows_table: bool


VALUES = StepShot(
    image="values.png",
    theme="Light",
    code=KEPT,
    step="FoldBatchNorm",
    query="relu",
    shows_table=True,
)


def main(workloads: Workloads) -> None:
    llama = workloads.trace_file("llama32").resolve()
    shots = [
        StepShot(
            image="explorer.png",
            theme="Light",
            code=RECORD,
            step="FuseActivationPass",
            query="convolution",
            shows_table=True,
        ),
        VALUES,
        StepShot(
            image="llama.png",
            theme="Dark",
            code=f"trace = gs.load({str(llama)!r})",
            step="MemoryFormatOpsPass",
            query="layers.0 clone_dim_order",
            shows_table=False,
        ),
    ]
    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium.launch() as browser,
        lab.open_notebook(browser, Path(folder), **SCREEN) as notebook,
    ):
        _shoot_overview(notebook)
        _shoot_fix(notebook)
        for shot in shots:
            _shoot_step(notebook, shot)


def _shoot_overview(notebook: lab.Notebook) -> None:
    notebook.execute(f"import graphscope as gs\n{PRETRAINED}")
    explorer = notebook.show("trace")
    explorer.get_by_role("tab", name="Constants").wait_for()
    explorer.evaluate("root => root.style.height = '1150px'")
    explorer.screenshot(path=IMAGES / "overview.png")


def _shoot_fix(notebook: lab.Notebook) -> None:
    notebook.clear()
    notebook.execute(FIX)
    explorer = notebook.show("fix")
    explorer.get_by_role("button", name="Copy the code").wait_for()
    explorer.screenshot(path=IMAGES / "fix.png")


def _shoot_step(notebook: lab.Notebook, shot: StepShot) -> None:
    notebook.clear()
    notebook.theme(shot.theme)
    notebook.execute(f"import graphscope as gs\n{shot.code}")
    explorer = notebook.show(f"trace.find({shot.step!r})")
    explorer.get_by_role("tab", name="Constants").wait_for()
    if not shot.shows_table:
        button(explorer, "Show or hide the table").click()
    search = explorer.get_by_label("Search nodes")
    search.fill(shot.query)
    explorer.get_by_role("option").first.click()
    search.fill("")
    search.blur()
    inspector(explorer).get_by_text("History").wait_for()
    inspector(explorer).locator("[aria-busy=true]").wait_for(state="detached")
    notebook.page.mouse.move(0, 0)
    explorer.screenshot(path=IMAGES / shot.image)


if __name__ == "__main__":
    traces = Path(sys.argv[1]) if len(sys.argv) > 1 else lab.ROOT / ".cache" / "traces"
    main(Workloads(traces))
