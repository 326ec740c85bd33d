"""The record of each backend that graphscope knows, one a file."""
