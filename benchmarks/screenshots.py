"""Remakes the screenshots in docs/images/, in a real JupyterLab.

`python -m benchmarks.screenshots [FOLDER]`; the folder keeps the recorded traces between runs.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.workloads import Workloads
from tests.browser import chromium, lab
from tests.browser.controls import inspector

IMAGES = lab.ROOT / "docs" / "images"
SCREEN = {"viewport": {"width": 1540, "height": 1040}, "device_scale_factor": 1.25}
SCENES = (
    # image, workload, theme, step, the operator to select
    ("explorer.png", "mobilenet", "Light", "FuseActivationPass", "convolution"),
    ("llama.png", "llama32", "Dark", "ScalarToTensorPass", None),
)


def main(workloads: Workloads) -> None:
    paths = {name: workloads.trace_file(name).resolve() for _, name, *_ in SCENES}
    IMAGES.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium.launch() as browser,
        lab.open_notebook(browser, Path(folder), **SCREEN) as notebook,
    ):
        for image, name, theme, step, operator in SCENES:
            notebook.clear()
            notebook.theme(theme)
            notebook.execute(f"import graphscope as gs\ntrace = gs.load({str(paths[name])!r})")
            explorer = notebook.show(f"trace.find({step!r})")
            explorer.get_by_role("tab", name="Constants").wait_for()
            if operator:
                explorer.locator("[data-change]").get_by_text(operator, exact=True).first.click()
                inspector(explorer).get_by_text("History").wait_for()
            notebook.page.mouse.move(0, 0)
            explorer.screenshot(path=IMAGES / image)


if __name__ == "__main__":
    main(Workloads(Path(sys.argv[1]) if sys.argv[1:] else lab.ROOT / ".cache" / "traces"))
