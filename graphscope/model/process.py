"""Tells which process is running, even while a user's test has replaced `os.getpid`."""

import importlib
import os
from collections.abc import Callable

# `os` takes the function from the built-in module that `os.name` names, where no mock reaches it.
process_id: Callable[[], int] = importlib.import_module(os.name).getpid
