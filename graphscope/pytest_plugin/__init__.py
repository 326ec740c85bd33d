"""`pytest --graphscope`: records each test, and shows the findings of those that fail."""

import pytest

from graphscope.formats.paths import expanded
from graphscope.model import GraphscopeError
from graphscope.pytest_plugin.files import Folder
from graphscope.pytest_plugin.recording import RecordTests
from graphscope.pytest_plugin.summary import SummarizeRun


def configure(config: pytest.Config, name: str) -> None:
    """Under xdist the workers record the tests, and the process that started them sums up."""
    folder = Folder(config.invocation_params.dir / expanded(name))
    if not hasattr(config, "workerinput"):
        config.add_cleanup(folder.remove_if_new_and_empty)
        try:
            folder.prepare()
        except GraphscopeError as error:
            raise pytest.UsageError(f"{error}; name another folder with --graphscope=DIR") from None
        config.pluginmanager.register(SummarizeRun(folder))
    config.pluginmanager.register(RecordTests(folder))
