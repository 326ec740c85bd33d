"""Intel's OpenVINO backend."""

from graphscope.backends.backend import Backend

OPENVINO = Backend(
    ids=("OpenvinoBackend",), logs_refusals_in=("executorch.backends.openvino.partitioner",)
)
