"""The package as users install it, run outside the checkout with no Node and no `dot`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
MAIN_JOB = """
import importlib.abc, pathlib, sys

class NoExecuTorch(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] in ("executorch", "torchao"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoExecuTorch())
import torch, graphscope as gs

with gs.record() as trace:
    torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)).run_decompositions()
trace.find("run_decompositions").diff.to_svg("diff.svg")
trace.to_html("trace.html")
print(pathlib.Path(gs.__file__).parent.parent.name, "render" in gs.show(trace).get_state()["_esm"])
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def repository(folder):
    """A fresh commit of the working tree, so that a file which git ignores is missed."""
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init", folder)
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=folder)
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_copy_does_the_main_job(source, tmp_path):
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-build-isolation", "--target", site]
    run(sys.executable, "-m", "pip", *install, source(tmp_path / "dist"))
    environment = {**os.environ, "PATH": "", "PYTHONPATH": str(site)}
    assert run(sys.executable, "-c", MAIN_JOB, cwd=tmp_path, env=environment) == "site True\n"
    assert 'data-node="addmm"' in (tmp_path / "diff.svg").read_text(encoding="utf-8")
    assert "Content-Security-Policy" in (tmp_path / "trace.html").read_text(encoding="utf-8")
    assert (site / "bin" / "graphscope").exists()
    assert (site / "pytest_graphscope.py").exists()
    (entry_points,) = site.glob("*.dist-info/entry_points.txt")
    assert "[pytest11]\ngraphscope = pytest_graphscope\n" in entry_points.read_text()
