"""Intel's OpenVINO backend."""

from graphscope.plugins.backend import Backend

OPENVINO = Backend(
    ids=("OpenvinoBackend",), logs_refusals_in=("executorch.backends.openvino.partitioner",)
)
