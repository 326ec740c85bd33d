"""The explorer in Notebook 7, and beside ipywidgets 7.7, which Colab pins."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import lab
from tests.browser.controls import current_step, go_to, inspector, node

pytestmark = pytest.mark.slow

# Notebook 7.n is built on JupyterLab 4.n.
NOTEBOOK_7 = [f"notebook==7.{version('jupyterlab').split('.')[1]}.*"]
IPYWIDGETS_7 = ["ipywidgets==7.7.1", "jupyterlab-widgets==1.1.11", "ipython-genutils==0.2.0"]


def install(packages, folder):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*command, "--target", folder, *packages], check=True)
    # Notebook reads JupyterLab's schemas and themes from the folder that has its own.
    for part in (Path("share/jupyter/lab", name) for name in ("schemas", "themes")):
        shutil.copytree(sys.prefix / part, folder / part, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize(
    ("app", "packages", "ipywidgets"),
    [("notebook", NOTEBOOK_7, version("ipywidgets")), ("jupyterlab", IPYWIDGETS_7, "7.7.1")],
    ids=["Notebook 7", "ipywidgets 7.7"],
)
def test_it_works_there(browser, saved, tmp_path, app, packages, ipywidgets):
    saved("torch_only").save(tmp_path / "run.gscope")
    overlay = install(packages, tmp_path / "overlay")
    with lab.open_notebook(browser, tmp_path, app, overlay) as notebook:
        notebook.execute("import gc, weakref, ipywidgets, graphscope as gs")
        assert notebook.value("ipywidgets.__version__") == ipywidgets
        explorer = notebook.show("explorer = gs.show('../run.gscope')\ndisplay(explorer)")
        go_to(explorer, "ReluToClamp")
        node(explorer, "clamp_default", "added").click()
        expect(inspector(explorer)).to_contain_text("aten.clamp.default")
        notebook.expect("explorer.step, explorer.selected", (4, "clamp_default"))
        notebook.run("explorer.step = 0")
        expect(current_step(explorer)).to_contain_text("export")
        expect(notebook.page.get_by_text("Run this cell to explore it.")).to_be_hidden()

        notebook.execute("alive = weakref.ref(explorer)\ndel explorer")
        notebook.command("notebook:clear-all-cell-outputs")
        notebook.execute("def is_freed():\n    gc.collect()\n    return alive() is None")
        notebook.expect("is_freed()", True)
