"""Finds an installed browser."""

import os
import shutil
import subprocess


def find(setting, names):
    """The program that the environment's `setting` names, else the first of `names`, else None."""
    if chosen := os.environ.get(setting):
        if path := shutil.which(chosen):
            return path
        raise RuntimeError(f"{setting} is {chosen!r}, which is no program")
    # Ubuntu's package may be a stub that only asks for a snap to be installed.
    for name in names:
        path = shutil.which(name)
        if path and subprocess.run([path, "--version"], capture_output=True).returncode == 0:
            return path
    return None
