"""Cheap signs that live data is as it was, which spare looking through it.

Reading a graph is bound by memory latency: what counts is how few objects are touched. That is also
why the readers keep the 64-bit hash of a key and not the key. It holds only texts, addresses and
sizes, and never a value whose hash equals another's, as that of -1 does.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch

_counter = itertools.count()

version_of: Callable[[dict[Any, Any]], int]
"""A number that grows with each edit of a dict, except the filling of an empty one."""
try:
    version_of = torch._C._dynamo.guards.dict_version
except AttributeError:  # Every dict then seems edited, and is read again.

    def version_of(_: dict[Any, Any], /) -> int:
        return next(_counter)
