"""Finds in TORCHPATCH_LENT the modules that the PyTorch under test lacks, in every rank too."""

import importlib.machinery
import importlib.util
import os
import sys


class Lent:
    @staticmethod
    def find_spec(name: str, *_: object) -> "importlib.machinery.ModuleSpec | None":
        if folder := os.environ.get("TORCHPATCH_LENT"):
            for ending in (".py", "/__init__.py"):
                if os.path.isfile(file := os.path.join(folder, *name.split(".")) + ending):
                    return importlib.util.spec_from_file_location(name, file)
        return None


sys.meta_path.append(Lent)
