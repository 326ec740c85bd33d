"""The error that graphscope raises for bad input."""


class GraphscopeError(Exception):
    """Says what was given, what was expected and what to do."""


class NotFoundError(GraphscopeError, LookupError):
    """No step, node or method has the name that was asked for."""
