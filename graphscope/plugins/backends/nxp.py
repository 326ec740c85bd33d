"""NXP's Neutron backend."""

from graphscope.model.traits import QUANTIZES_IO
from graphscope.plugins.backend import Backend

_REMOVES_IO = "executorch.backends.nxp.edge_passes.remove_io_quant_ops_pass.RemoveIOQuantOpsPass"

NXP = Backend(ids=("NeutronBackend",), pass_traits={_REMOVES_IO: (QUANTIZES_IO,)})
