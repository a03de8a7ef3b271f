"""The first run in a clone, with a pip of one file in place of the tool's requirements."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import write
from torchpatch.cache import Cache
from torchpatch.project import PACKAGE

SCRIPTS = PACKAGE.parents[1] / "scripts"
WHEEL = "pip-1.0-py3-none-any.whl"


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    """The script under a Python that has neither ensurepip nor pip, and an index in a folder."""
    (tmp_path / "index/pip").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "index" / WHEEL, "w") as wheel:
        noting = f"import sys; print(*sys.argv[1:], file=open({str(tmp_path / 'calls')!r}, 'a'))"
        wheel.writestr("pip/__main__.py", noting)
    digest = hashlib.sha256((tmp_path / "index" / WHEEL).read_bytes()).hexdigest()
    write(tmp_path, {"tools/torchpatch/requirements/tool.txt": f"pip==1.0 --hash=sha256:{digest}"})
    write(tmp_path, {"scripts/bootstrap.py": (SCRIPTS / "bootstrap.py").read_text()})
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "scripts/bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    attempt, read = module.attempt, module.read
    module.attempt = lambda *words: (
        "no module" if words[2] in ("ensurepip", "pip") else attempt(*words)
    )
    module.read = lambda url: f'<a href="../{WHEEL}#x">'.encode() if url[-1] == "/" else read(url)
    monkeypatch.setenv("TORCHPATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "index").as_uri())
    monkeypatch.delenv("OFFLINE", raising=False)
    monkeypatch.setattr(sys, "argv", ["bootstrap.py"])
    return module


def test_pip_comes_by_its_hash_and_then_serves_offline(bootstrap, tmp_path, monkeypatch):
    bootstrap.main()
    calls = (tmp_path / "calls").read_text().splitlines()
    assert [call.split()[0] for call in calls] == ["download", "install"]
    assert all("--require-hashes" in call for call in calls)
    assert [item.path.name for item in Cache(tmp_path / "cache").items()] == ["tool-wheels"]
    for name in (".venv", "index"):
        shutil.rmtree(tmp_path / name)
    monkeypatch.setenv("OFFLINE", "1")
    bootstrap.main()
    assert (tmp_path / ".venv/installed.txt").exists()


def test_another_pip_is_not_run(bootstrap, tmp_path):
    with (tmp_path / "index" / WHEEL).open("ab") as wheel:
        wheel.write(b"more")
    with pytest.raises(SystemExit, match="pinned checksum"):
        bootstrap.main()
    assert not (tmp_path / "calls").exists()


def test_offline_downloads_nothing(bootstrap, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFLINE", "True")
    with pytest.raises(SystemExit, match="OFFLINE=1"):
        bootstrap.main()
    assert not list(tmp_path.glob("cache/tool-wheels/*"))


def test_an_old_python_is_told_a_way_without_root(tmp_path):
    write(tmp_path, {"scripts/torchpatch": (SCRIPTS / "torchpatch").read_text()})
    (tmp_path / "bin").mkdir()
    for name in ("cat", "cmp", "dirname", "readlink"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    env = os.environ | {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
    command = [shutil.which("sh"), tmp_path / "scripts/torchpatch"]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "Without root" in result.stderr
