"""A pytest plugin that keeps the garbage collector away from what imports create.

Importing PyTorch makes many objects that live to the end. Searching them for cycles, while
importing, during the tests and at exit, is over a third of a short test file's time.
"""

import gc

gc.disable()


def pytest_collection_finish() -> None:
    gc.freeze()
    gc.enable()
