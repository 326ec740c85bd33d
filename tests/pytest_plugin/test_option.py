"""The option itself, in runs that import no torch."""

import pytest

from graphscope.pytest_plugin.files import Folder
from tests.pytest_plugin.suites import run_pytest

NO_TORCH = """
import sys

sys.modules["torch"] = None

def pytest_addoption(parser):
    parser.addoption("--board")
"""


@pytest.mark.slow
def test_a_run_without_the_option_imports_nothing_and_writes_nothing(tmp_path):
    test = "import sys\ndef test(): assert not {'graphscope', 'torch'} & set(sys.modules)"
    status, printed = run_pytest(tmp_path, "-q", test_it=test)
    assert (status, "graphscope" in printed) == (0, False)
    assert not (tmp_path / "graphscope-traces").exists()


@pytest.mark.slow
def test_without_torch_the_tests_of_the_path_after_the_option_still_run(tmp_path):
    (tmp_path / "backend").mkdir()
    files = {
        "backend/conftest": NO_TORCH,
        "backend/test_it": "def test_one(): pass\ndef test_two(): pass",
        "test_other": "def test(): assert False",
    }
    status, printed = run_pytest(tmp_path, "--graphscope", "backend", "--board=u55", **files)
    assert status == 0
    assert "test_one, like 1 other test, could not be recorded: ModuleNotFoundError" in printed
    assert not (tmp_path / "graphscope-traces").exists()


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_stops_the_run_at_once(tmp_path):
    status, printed = run_pytest(tmp_path, "--graphscope=test_it.py/out", test_it="def test(): 1")
    assert status == pytest.ExitCode.USAGE_ERROR
    assert printed.strip() == (
        f"ERROR: cannot write {tmp_path}/test_it.py/out: not a directory; "
        "name another folder with --graphscope=DIR"
    )


def test_any_id_gives_a_file_of_its_own_inside_the_folder(tmp_path):
    folder = Folder(tmp_path)
    parameters = ["a/b", "a_b", "a b", "A/B", "../../x", "\x00\udc80", "я" * 400, "x" * 400]
    ids = [f"tests/test_it.py::test[{parameter}]" for parameter in (*parameters, "x" * 401)]
    paths = [folder.files_of(node_id).trace for node_id in (*ids, "other/test_it.py::test[a/b]")]
    paths.append(folder.files_of(ids[0], repeat=1).trace)
    for path in paths:
        path.touch()
    assert len({path.name.lower() for path in tmp_path.iterdir()}) == 11
    assert paths[0].name.startswith("test_it-test-a-b-")
