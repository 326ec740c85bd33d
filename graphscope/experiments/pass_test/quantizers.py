"""Writes the `set_global` call with which a quantizer was set up."""

import inspect
import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from graphscope.experiments.pass_test.header import Header, UnwritableError
from graphscope.experiments.pass_test.spelling import Spelling

GLOBAL_CONFIG = "global_config"
_FACTORY = "get_symmetric_quantization_config"
"""ExecuTorch's backends each have a function of this name, beside their quantizer."""


def set_global_call(quantizer: Any, spell: Spelling) -> str | None:
    """None for any other object, and for a quantizer without such a config."""
    config = getattr(quantizer, GLOBAL_CONFIG, None) if hasattr(quantizer, "set_global") else None
    if config is None:
        return None
    with suppress(UnwritableError):
        for factory, flags in _factory_calls(quantizer):
            with suppress(TypeError, ValueError):  # Not all flags go together.
                if _text_of(factory(**flags)) == _text_of(config):
                    return f"set_global({spell.call(spell(factory), (), flags)})"
        spell.check(config)
        return f"set_global({spell(config)})"
    return None


def _factory_calls(quantizer: Any) -> Iterator[tuple[Any, dict[str, bool]]]:
    """Each with the flags that differ from their defaults, the fewest first."""
    modules = [sys.modules.get(base.__module__) for base in type(quantizer).__mro__]
    factories = [getattr(module, _FACTORY) for module in modules if hasattr(module, _FACTORY)]
    for factory in dict.fromkeys(factories):
        parameters = inspect.signature(factory).parameters.values()
        flags = [(one.name, not one.default) for one in parameters if type(one.default) is bool]
        for count in range(len(flags) + 1):
            for chosen in itertools.combinations(flags, count):
                yield factory, dict(chosen)


def _text_of(config: Any) -> str:
    """Configs hold partial functions, which are never equal."""
    return Spelling(Header(), rounds=False)(config)
