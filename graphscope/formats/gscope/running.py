"""Knows which files the running recordings of this process write."""

import os

from graphscope.formats.paths import StrPath, expanded

_files: set[str] = set()


def add(path: StrPath) -> None:
    _files.add(_real(path))


def remove(path: StrPath) -> None:
    _files.discard(_real(path))


def is_being_recorded(path: StrPath) -> bool:
    return bool(_files) and _real(path) in _files


def _real(path: StrPath) -> str:
    return os.path.realpath(expanded(path))
