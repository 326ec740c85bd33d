"""Lets an explorer, and with it its trace, be freed once no output shows it.

ipywidgets holds every open widget for ever, in a registry and through its comm's callback, and has
no public way to let go short of closing it. Closing would break an explorer that the user keeps in
a variable, so both references are made weak instead.
"""

import weakref
from typing import Any

import ipywidgets

# Colab pins ipywidgets 7.
_REGISTRY = (
    ipywidgets.Widget.widgets
    if ipywidgets.__version__.startswith("7.")
    else ipywidgets.widgets.widget._instances
)


def hold(widget: Any) -> None:
    if widget.comm is not None:
        _REGISTRY[widget.model_id] = widget
        widget.comm.on_msg(widget._handle_msg)


def let_go(widget: Any) -> None:
    handler = weakref.WeakMethod(widget._handle_msg)

    def handle(message: object) -> None:
        method = handler()
        if method is not None:
            method(message)

    if widget.comm is not None:
        _REGISTRY[widget.model_id] = weakref.proxy(widget)
        widget.comm.on_msg(handle)
