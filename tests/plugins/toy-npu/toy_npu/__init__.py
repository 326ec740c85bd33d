"""An ExecuTorch backend for an NPU that does not exist, as a package of its own."""
