"""ExecuTorch's `.pte` and `.ptd` files, read without ExecuTorch."""
