"""Finds an op's library in the ExecuTorch that is installed here, without importing that.

A wheel lists the ops of some libraries, so a release that graphscope has never met is judged
rightly too. For the other libraries, and without ExecuTorch, graphscope's own table answers.
"""

import re
from functools import cache
from importlib import metadata
from pathlib import Path

from graphscope.plugins.libraries import PORTABLE, libraries_with

_LISTS = {
    PORTABLE: ("kernels/portable/functions.yaml",),
    "quantized_ops_lib": ("kernels/quantized/quantized.yaml",),
    "cortex_m_ops_lib": ("backends/cortex_m/ops/operators.yaml",),
    "cadence_ops_lib": (
        "backends/cadence/aot/functions.yaml",
        "backends/cadence/aot/functions_fusion_g3.yaml",
        "backends/cadence/aot/functions_hifi.yaml",
        "backends/cadence/aot/functions_vision.yaml",
    ),
}
_ENTRY = re.compile(r"""^- (?:op|func): *["']?([\w:.]+)""", re.MULTILINE)


class Installed:
    def __init__(self, distribution: metadata.Distribution | None) -> None:
        self._distribution = distribution
        self._listed = cache(self._read_lists)
        self.version = distribution.version if distribution else ""
        """Empty if there is no ExecuTorch."""

    def library_of(self, operator: str) -> str | None:
        if operator in self._listed(PORTABLE):
            return PORTABLE
        for library in libraries_with(operator, self.version):
            if not self._listed(library):
                return library
        return next((library for library in _LISTS if operator in self._listed(library)), None)

    def _read_lists(self, library: str) -> set[str]:
        """Empty if the wheel has none."""
        if self._distribution is None:
            return set()
        names = []
        for path in _LISTS.get(library, ()):
            file = Path(str(self._distribution.locate_file(f"executorch/{path}")))
            try:
                text = file.read_text("utf-8")
            except OSError:
                return set()
            names += _ENTRY.findall(text)
        return {name if "::" in name else f"aten::{name}" for name in names}


@cache
def installed() -> Installed:
    return Installed(next(iter(metadata.distributions(name="executorch")), None))
