"""Asks PyTorch's setup.py what its wheel holds, without letting it copy or compress anything.

Runs in the build's environment, in the mirror:  python list_contents.py OUTPUT_FOLDER
It leaves contents.json and the metadata in that folder, and the extension modules in the
mirror, from which torch can then be imported.
"""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path
from typing import Any

import setuptools


def main() -> None:
    output = Path(sys.argv[1])
    sys.path[0] = os.getcwd()
    import tools.build_pytorch_libs

    tools.build_pytorch_libs.build_pytorch = lambda *arguments, **options: None
    distributions = []
    setup = setuptools.setup

    def record(**options: Any) -> None:
        distributions.append(setup(**options))

    setuptools.setup = record
    sys.argv = ["setup.py", "build_ext", "--build-lib", str(output / "lib"), "--force"]
    sys.argv += ["--build-temp", str(output / "temp"), "dist_info", "--output-dir", str(output)]
    runpy.run_path("setup.py", run_name="__main__")

    command = distributions[0].get_command_obj("build_py")
    command.ensure_finalized()
    contents = {
        os.path.normpath(path): os.path.abspath(path) for _, _, path in command.find_all_modules()
    }
    for _, folder, _, names in command.data_files:
        for name in names:
            contents[os.path.join(folder, name)] = os.path.abspath(os.path.join(folder, name))
    for path in (output / "lib").rglob("*.so"):
        name = path.relative_to(output / "lib")
        # CMake builds functorch's module, and setup.py only copies it under this name.
        built = name.with_name("functorch.so")
        name.unlink(missing_ok=True)
        if built.exists():
            name.symlink_to(built.name)
        else:
            shutil.copy(path, name)
        contents[str(name)] = os.path.abspath(name)
    (output / "contents.json").write_text(json.dumps(contents))


if __name__ == "__main__":
    main()
