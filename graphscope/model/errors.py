"""The error that graphscope raises for bad input."""

from graphscope.model.text import visible_lines


class GraphscopeError(Exception):
    """Says what was given, what was expected and what to do."""

    def __str__(self) -> str:
        """It may quote a file's text, and a traceback prints it to the terminal."""
        return visible_lines(super().__str__())


class NotFoundError(GraphscopeError, LookupError):
    """No step, node or method has the name that was asked for."""
