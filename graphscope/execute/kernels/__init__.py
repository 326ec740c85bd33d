"""PyTorch kernels for the operators of backends that have none that is fit to run."""
