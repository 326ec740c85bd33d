from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import graphscope as gs

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parent.parent / "notebooks"
ENDINGS = {
    "01-tour": ["widget-view+json", "data:image/svg+xml"],
    "02-stale-tag": ["stale-delegation-tag", "restore_provenance", "getitem_2"],
    "03-delegate-info": ["forward/submodule_1/lowered_module_0", "a4c19eba"],
    "04-pass-crash": ["pass-raised", "ScalarsToTensors", "cos"],
    "05-constant-lifted-twice": ["duplicate-constant", "lift_constant_tensor_pass"],
    "06-arm-division": ["not-delegated", "aten_div_tensor", "BaseTOSASupportList"],
    "07-accuracy": ["Quantizing layers.2 costs", "outlier"],
    "08-size-and-memory": ["stored twice", "every byte accounted for"],
    "09-crash-to-repro": [
        "class DropClampAfterRelu",
        "import ExportPass",
        "def forward(self, linear_3)",
    ],
    "10-compile": ["values-changed", "divide_to_multiply", "mul_tensor"],
    "11-export-to-device": ["portable_ops_lib", "to_executorch against the eager model: same"],
    "12-fix-a-pass": ["Value check: same", "1 passed"],
    "13-int8-within-budget": ["fixed.gscope: passed", "Exit status: 0"],
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_ends_on_its_answer(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert "widgets" not in notebook.metadata
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    ending = str(cells[-1].outputs)
    assert [words for words in ENDINGS[path.stem] if words not in ending] == []
    printed = [output.get("text", "") for cell in cells for output in cell.outputs]
    assert "graphscope could not" not in "".join(printed)
    if path.stem == "01-tour":
        step = gs.load(tmp_path / "tour.gscope").find("convert_pt2e")
        weight = step.after["conv2d"].inputs[1]
        assert (weight.quant[0].granularity, weight.quant[0].dtype) == ("channel", "i8")
