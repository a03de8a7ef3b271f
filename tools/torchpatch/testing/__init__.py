"""Environments that hold a PyTorch, and running tests in them."""
