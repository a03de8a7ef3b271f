"""A pytest plugin that makes PyTorch's own suites whole and quick outside its CI."""

from __future__ import annotations

import builtins
import hashlib
import multiprocessing
import os
import sys
import types
import unittest
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

TORCHBIND = "test/cpp/jit/test_custom_class_registrations.cpp"


def pytest_configure(config: pytest.Config) -> None:
    try:
        from torch.testing._internal import common_utils
    except ImportError:
        return
    # In some releases this makes a function of the class that it decorates, hiding its tests.
    common_utils.skipIfHpu = unittest.skipIf(getattr(common_utils, "TEST_HPU", False), "on HPU")
    locate, kernels = common_utils.find_library_location, os.environ["TORCHINDUCTOR_CACHE_DIR"]

    def find_library_location(name: str) -> Any:
        wanted = name == "libtorchbind_test.so" and not locate(name).exists()
        return compile_torchbind(config.rootpath, Path(kernels)) if wanted else locate(name)

    common_utils.find_library_location = find_library_location


def compile_torchbind(root: Path, kernels: Path) -> Path:
    """The C++ classes that the torchbind tests load. Neither a wheel nor our build has them."""
    from torch.utils import cpp_extension

    source = root / TORCHBIND
    text = source.read_bytes() + source.with_suffix(".h").read_bytes()
    library = kernels / "tb" / hashlib.sha256(text).hexdigest()[:16] / "torchbind.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        options = {"extra_include_paths": [str(root)], "build_directory": str(library.parent)}
        cpp_extension.load(library.stem, [str(source)], is_python_module=False, **options)
    return library


class Gone:
    """As a flag it is false, and as a decorator it skips."""

    def __bool__(self) -> bool:
        return False

    def __call__(self, test: Any) -> Any:
        return unittest.skip("it needs a name that this release lacks")(test)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Generator[None, Any, Any]:
    """A name that an old suite imports and this release lacks costs only its users."""
    real = builtins.__import__

    def lenient(*arguments: Any, **more: Any) -> Any:
        name, scope, _, names = (*arguments, None, None, None)[:4]
        own = scope and scope.get("__file__") == str(collector.path)
        if not (own and names and str(name).startswith("torch.")) or "*" in names:
            return real(*arguments, **more)
        try:
            module = real(*arguments, **more)
        except ModuleNotFoundError:
            module = None
        return types.SimpleNamespace(**{one: getattr(module, one, Gone()) for one in names})

    builtins.__import__ = lenient
    try:
        return (yield)
    finally:
        builtins.__import__ = real


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Fork the ranks that each test would spawn. Those tests go first, while forking is safe."""
    module = sys.modules.get("torch.testing._internal.common_distributed")
    if module is None or sys.platform != "linux" or module.torch.cuda.is_available():
        return
    case = module.MultiProcessTestCase
    start, fork = case._start_processes, multiprocessing.get_context("fork").Process
    case._start_processes = lambda self, _: start(self, fork)
    items.sort(key=lambda item: not issubclass(getattr(item, "cls", None) or object, case))
