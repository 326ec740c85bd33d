"""A JupyterLab explorer for the lowering of PyTorch programs."""
