"""NXP's Neutron backend. Its blob is a header, the microcode, the weights and the kernels."""

import struct

from graphscope.model.traits import QUANTIZES_IO
from graphscope.plugins.backend import Backend
from graphscope.plugins.blob import BlobContents

_REMOVES_IO = "executorch.backends.nxp.edge_passes.remove_io_quant_ops_pass.RemoveIOQuantOpsPass"

_ALIGNMENT = 16
_LONGEST_HEADER = 1024
"""It has four bytes, and two for each of at most 255 inputs and 255 outputs."""
_MAGIC = struct.pack("<I", 0x64434D6E)
_MICROCODE = struct.Struct("<24xII4xI")
"""How the microcode begins: with its own size, that of the weights and that of the scratch."""


def _read_blob(blob: bytes) -> BlobContents:
    for start in range(_ALIGNMENT, _LONGEST_HEADER + 1, _ALIGNMENT):
        if blob.startswith(_MAGIC, start) and start + _MICROCODE.size <= len(blob):
            code_size, weights_size, scratch = _MICROCODE.unpack_from(blob, start)
            first = start + code_size + -code_size % _ALIGNMENT
            if first + weights_size <= len(blob):
                return BlobContents(scratch, weights=range(first, first + weights_size))
    return BlobContents()


NXP = Backend(
    ids=("NeutronBackend",),
    pass_traits={_REMOVES_IO: (QUANTIZES_IO,)},
    read_blob=_read_blob,
    counts_ticks=True,
)
