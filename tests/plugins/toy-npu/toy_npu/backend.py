"""Compiles a partition to the size of its scratch memory and a listing of its ops."""

from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult

from toy_npu.passes import ChooseScales, FoldGain, FuseRelu, HardenTanh

SCRATCH = 4096


class ToyBackend(BackendDetails):
    @staticmethod
    def preprocess(edge_program, compile_specs):
        module = edge_program.graph_module
        for pass_ in (HardenTanh(), FuseRelu(), FoldGain(), ChooseScales()):
            module = pass_(module).graph_module
        listing = " ".join(node.name for node in module.graph.nodes)
        return PreprocessResult(SCRATCH.to_bytes(4, "little") + listing.encode())
