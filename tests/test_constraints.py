"""`make lab` finds a wheel for every pin, on each supported Python and system."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
SYSTEMS = {"Linux": "x86_64-manylinux_2_28", "macOS": "aarch64-apple-darwin"}


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("python", ["3.10", "3.11.2", "3.12", "3.13", "3.14"])
def test_the_pins_resolve(python, system):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--all-extras"]
    command += ["pyproject.toml", "--constraint", "constraints.txt", "--only-binary", ":all:"]
    # Pure Python, and published only as source.
    command += ["--no-binary", "antlr4-python3-runtime"]
    command += ["--python-version", python, "--python-platform", SYSTEMS[system]]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "executorch==1.4.1" in done.stdout
    assert ("tosa-tools==" in done.stdout) == (system == "Linux" and python != "3.14")
