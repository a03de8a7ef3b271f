"""All that the tool asks of py-rattler, which lives in an environment of its own.

python conda.py channel                  prints conda-forge's address, by the user's conda settings
python conda.py install FOLDER FILE...   installs those packages, and runs none of their scripts
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import asyncio
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import rattler
import yaml


def channel() -> str:
    settings: dict[str, Any] = {}
    for name in ("/etc/conda/.condarc", "~/.condarc", os.environ.get("CONDARC", "")):
        if (path := Path(name).expanduser()).is_file():
            settings.update(yaml.safe_load(path.read_bytes()) or {})
    alias = (
        os.environ.get("CONDA_CHANNEL_ALIAS")
        or (settings.get("custom_channels") or {}).get("conda-forge")
        or settings.get("channel_alias")
    )
    return f"{alias.rstrip('/')}/conda-forge/" if alias else rattler.Channel("conda-forge").base_url


async def install(folder: Path, packages: list[str]) -> None:
    records = [await rattler.RepoDataRecord.from_package_archive(one) for one in packages]
    unpacked = folder / "unpacked"
    await rattler.install(
        records, folder, cache_dir=unpacked, execute_link_scripts=False, show_progress=False
    )
    for terms in unpacked.glob("*/info/licenses"):
        shutil.copytree(terms, folder / "licences" / terms.parents[1].name)
    shutil.rmtree(unpacked)


if __name__ == "__main__":
    if sys.argv[1] == "channel":
        print(channel())
    else:
        asyncio.run(install(Path(sys.argv[2]), sys.argv[3:]))
