"""Puts installed packages on the path for a while."""

import sys
from contextlib import contextmanager

import pytest

from graphscope.plugins.installed import load_backends


@contextmanager
def on_the_path(*folders):
    try:
        with pytest.MonkeyPatch.context() as patch:
            for folder in folders:
                patch.syspath_prepend(folder)
            yield
    finally:
        load_backends()


def write_package(folder, name, code, backends=(), rules=()):
    """What pip leaves of a package of one module. `backends` and `rules` are names in `code`."""
    module = name.replace("-", "_")
    sys.modules.pop(module, None)
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    (folder / f"{module}.py").write_text(f"import sys\nimport graphscope as gs\n{code}")
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = []
    for group, members in {"backends": backends, "rules": rules}.items():
        lines.append(f"[graphscope.{group}]")
        lines += [f"{member} = {module}:{member}" for member in members]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return folder
