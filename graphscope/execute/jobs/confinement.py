"""Keeps the user's own Python, run in a forked child, from reaching anything outside it.

A fork copies memory. It shares open files, sockets and mapped memory, and the file system.
This guards against accidents, such as a model that logs to a file. It is no sandbox.
"""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_MAP_FIXED = 0x10
_MOST_COPIED_BYTES = 16 << 20
_OPENS_TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_REFUSED_EVENTS = (
    "os.chmod", "os.chown", "os.exec", "os.fork", "os.kill", "os.link", "os.mkdir",
    "os.posix_spawn", "os.remove", "os.rename", "os.rmdir", "os.symlink", "os.system",
    "os.truncate", "os.utime", "socket.bind", "socket.connect", "socket.get", "socket.send",
    "sqlite3.connect", "subprocess.Popen",
)  # fmt: skip
"""How the names of these audit events of Python begin."""


def confine(answers: IO[bytes], progress: mmap.mmap) -> None:
    """For the rest of the child's life. Only these two still lead to its parent."""
    sys.dont_write_bytecode = True
    _disconnect_files(answers.fileno())
    _unshare_memory(ctypes.addressof(ctypes.c_char.from_buffer(progress)))
    sys.addaudithook(_refuse)


def _disconnect_files(kept: int) -> None:
    """Even a read would move the parent's place in a file."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for entry in list(Path("/proc/self/fd").iterdir()):
        if int(entry.name) != kept:
            with suppress(OSError):
                os.dup2(nowhere, int(entry.name))


def _unshare_memory(kept: int) -> None:
    """A copy takes the place of each shared mapping. A write to a large one ends the child."""
    libc = ctypes.CDLL(None)
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        addresses, permissions, *_ = line.split()
        start, end = (int(address, 16) for address in addresses.split("-"))
        if permissions != "rw-s" or start == kept:
            continue
        place = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
        libc.mprotect(*place, mmap.PROT_READ)
        if end - start <= _MOST_COPIED_BYTES:
            contents = ctypes.string_at(start, end - start)
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
            libc.mmap(*place, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
            ctypes.memmove(start, contents, len(contents))


def _refuse(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path, _mode, flags = arguments
        if flags & _OPENS_TO_WRITE and not isinstance(path, int) and path != os.devnull:
            raise PermissionError("a check may not write to a file")
    elif event.startswith(_REFUSED_EVENTS):
        raise PermissionError(f"a check may not call {event}")
