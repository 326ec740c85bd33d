"""What the command prints suits any terminal or pipe."""

import os
import subprocess
import sys

import pytest

from tests.cli.samples import command, lowering, with_finding


@pytest.mark.parametrize("arguments", ["steps", "check", "diff --step 0"])
def test_text_from_a_file_cannot_drive_the_terminal(arguments, run):
    _, printed, _ = run(*arguments.split(), with_finding("note", "слой\x1b[2J\r\n\x9b\u202e\ud800"))
    assert r"слой\x1b[2J\r\n\x9b\u202e\ud800" in printed


@pytest.mark.slow
def test_a_terminal_that_knows_only_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = command("steps", with_finding("note", "é"), env=environment)
    assert r"\xe9" in done.stdout
    assert "+2 -1 ~3" in done.stdout


@pytest.mark.slow
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "graphscope", "steps", lowering("run.gscope", "gelu")]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
