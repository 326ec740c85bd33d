"""Remakes the screenshots in docs/images/, in a real JupyterLab.

`python -m benchmarks.screenshots [FOLDER]`; the folder keeps the recorded traces between runs.
"""

import sys
import tempfile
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
PRETRAINED = """
from benchmarks.pretrained import lower, pretrained, quantized
model, inputs = pretrained("minilm")
with gs.record(verify=True, profile=True) as trace:
    lower(quantized("minilm", model, inputs), inputs)
"""


def main(workloads: Workloads) -> None:
    load = f"trace = gs.load({str(workloads.trace_file('llama32').resolve())!r})"
    scenes = (
        ("explorer.png", "Light", RECORD, "FuseActivationPass", "convolution"),
        ("llama.png", "Dark", load, "MemoryFormatOpsPass", "layers.0 clone_dim_order"),
    )
    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium.launch() as browser,
        lab.open_notebook(browser, Path(folder), **SCREEN) as notebook,
    ):
        notebook.execute(f"import graphscope as gs\n{PRETRAINED}")
        explorer = notebook.show("trace")
        explorer.get_by_role("tab", name="Constants").wait_for()
        explorer.evaluate("root => root.style.height = '1150px'")
        explorer.screenshot(path=IMAGES / "overview.png")
        for image, theme, code, step, query in scenes:
            notebook.clear()
            notebook.theme(theme)
            notebook.execute(f"import graphscope as gs\n{code}")
            explorer = notebook.show(f"trace.find({step!r})")
            explorer.get_by_role("tab", name="Constants").wait_for()
            if theme == "Dark":
                button(explorer, "Show or hide the table").click()
            search = explorer.get_by_label("Search nodes")
            search.fill(query)
            explorer.get_by_role("option").first.click()
            search.fill("")
            search.blur()
            inspector(explorer).get_by_text("History").wait_for()
            notebook.page.mouse.move(0, 0)
            explorer.screenshot(path=IMAGES / image)


if __name__ == "__main__":
    main(Workloads(Path(sys.argv[1]) if sys.argv[1:] else lab.ROOT / ".cache" / "traces"))
