"""Intel's MKL, whose packed linear layers Inductor uses when it freezes a graph."""

from graphscope.plugins.backend import Backend

MKL = Backend(kernels={"mkl": "graphscope.execute.kernels.mkl"})
