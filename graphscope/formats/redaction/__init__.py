"""Takes source lines, paths and all text from outside out of a recording, for `source=False`."""

from graphscope.formats.redaction.recording import Redaction, without_source

__all__ = ["Redaction", "without_source"]
