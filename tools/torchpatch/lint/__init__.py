"""The checks of `lint`: our own code, the series, and the patches by PyTorch's linters."""
