"""Reads and writes `.gscope` traces, and reads `.pt2`, `.pte`, ETRecord and ETDump files."""

from graphscope.formats.gscope.writer import save
from graphscope.formats.opening import load
from graphscope.formats.redaction import without_source
from graphscope.formats.writing import check_writable, write_atomically

__all__ = ["check_writable", "load", "save", "without_source", "write_atomically"]
