"""Applies, builds, proves and upstreams a patch series for PyTorch."""

__version__ = "0.2.0"
