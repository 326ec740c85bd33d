"""Each test of the command runs in a folder of its own."""

import sys

import pytest

from graphscope.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process, and puts back what running a script changes."""
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return run
