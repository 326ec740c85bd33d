"""Reads the versions of the packages that take part in a recording."""

import re
import sys
from functools import cache
from importlib import metadata

from graphscope.model import FrozenDict
from graphscope.plugins.frontend import Package
from graphscope.plugins.registry import frontends


def versions() -> FrozenDict[str]:
    """Of graphscope, and of those packages of the front ends that are imported."""
    found = {"graphscope": _installed_version("graphscope-fx")}
    for package in _imported_packages():
        found[package.name] = _version(package)
    return FrozenDict({name: version for name, version in found.items() if version})


def too_old() -> list[str]:
    """A sentence for each imported package that is older than any that graphscope is tested on."""
    sentences = []
    for package in _imported_packages():
        version = _version(package)
        release = re.match(r"\d+(\.\d+)+", version)
        if release and tuple(map(int, release[0].split("."))) < package.oldest_tested:
            oldest = ".".join(map(str, package.oldest_tested))
            sentences.append(
                f"{package.name} {version} is older than {oldest}, the oldest version that "
                "graphscope is tested on, so steps may be missing"
            )
    return sentences


def _imported_packages() -> list[Package]:
    packages = dict.fromkeys(frontend.package for frontend in frontends())
    return [package for package in packages if sys.modules.get(package.name) is not None]


def _version(package: Package) -> str:
    """ExecuTorch is a namespace package, and so has no `__version__`."""
    stated = vars(sys.modules[package.name]).get("__version__")
    return _installed_version(package.name) if stated is None else str(stated)


@cache
def _installed_version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""
