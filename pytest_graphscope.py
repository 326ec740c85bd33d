"""Gives pytest the option `--graphscope[=DIR]`.

pytest imports this module in every run. It lies outside the package, whose import takes hundreds
of modules, so that a run without the option pays nothing.
"""

from __future__ import annotations

import pytest

_OPTION = "--graphscope"
_DEFAULT_FOLDER = "graphscope-traces"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("graphscope").addoption(
        _OPTION,
        nargs="?",
        const=_DEFAULT_FOLDER,
        metavar="DIR",
        help="record and verify each test. A failed one shows its findings, and keeps its trace "
        f"and page in {_DEFAULT_FOLDER}, or with {_OPTION}=DIR in DIR",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    """argparse would take the path in `--graphscope tests/test_passes.py` for DIR."""
    if _OPTION in args:
        args[:] = [f"{_OPTION}={_DEFAULT_FOLDER}" if word == _OPTION else word for word in args]
        # pytest has parsed the paths already, and is about to load their conftest files.
        early_config.known_args_namespace.file_or_dir = parser.parse_known_args(args).file_or_dir


def pytest_configure(config: pytest.Config) -> None:
    folder = config.getoption(_OPTION)
    if folder is not None:
        from graphscope.pytest_plugin import configure

        configure(config, folder or _DEFAULT_FOLDER)
