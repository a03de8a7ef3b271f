"""Applies, builds, proves and upstreams a patch series for PyTorch."""
