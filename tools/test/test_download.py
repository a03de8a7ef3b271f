"""Downloads and clones from servers on loopback: logins, stalls and damage."""

import base64
import contextlib
import functools
import hashlib
import http.server
import socket
import threading

import pytest

from support import commit, git, make_repo, write
from torchpatch import environments
from torchpatch.cache import Cache
from torchpatch.errors import Failure
from torchpatch.git import remotes
from torchpatch.source import debian, download, index
from torchpatch.source.base import Source
from torchpatch.source.checkout import check_out_submodule

PASSWORD = "made-up-word"
DATA = b"the pinned content"
SHA256 = hashlib.sha256(DATA).hexdigest()


class Guarded(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        login = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] == f"Basic {login}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="test"')
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://ci:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def pip(monkeypatch):
    settings = {}
    monkeypatch.setattr(environments, "pip_settings", lambda: settings)
    monkeypatch.setattr(download, "_PAUSES", (0,))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return settings


@pytest.fixture
def server(tmp_path):
    (tmp_path / "www").mkdir()
    with serving(functools.partial(Guarded, directory=tmp_path / "www")) as address:
        yield address


@pytest.fixture
def silent():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def test_index_gives_a_file_by_name_and_a_releases_wheels(server, pip, tmp_path):
    names = ["a_b-1.0+x.tar.gz", "a_b-1.0-py3-none-any.whl", "a_b-1.1-py3-none-any.whl"]
    links = (f'<a href="../../files/{n.replace("+", "%2B")}#sha256={SHA256}">x</a>' for n in names)
    write(tmp_path / "www", {"simple/a-b/index.html": "".join(links), f"files/{names[0]}": DATA})
    pip |= {"index-url": f"{server}/none", "extra-index-url": f"{server}/simple"}
    cache = Cache(tmp_path / "cache")
    assert index.obtain(cache, "a_b", names[0], SHA256).read_bytes() == DATA
    assert index.wheels_of(cache, "a_b", "1.0") == {names[1]: SHA256}


def test_no_index_leaves_only_the_folders(server, pip, tmp_path):
    write(
        tmp_path,
        {"wheels/a.tar.gz": DATA, "www/b/index.html": '<a href="b.zip">', "www/b/b.zip": "b"},
    )
    pip |= {"index-url": server, "no-index": "true", "find-links": str(tmp_path / "wheels")}
    cache = Cache(tmp_path / "cache")
    assert index.obtain(cache, "a", "a.tar.gz", SHA256).read_bytes() == DATA
    with pytest.raises(Failure, match="could not download b.zip"):
        index.obtain(cache, "b", "b.zip", hashlib.sha256(b"b").hexdigest())


def test_a_wrong_file_is_named_without_the_password_and_the_next_mirror_is_tried(server, tmp_path):
    write(tmp_path / "www", {"bad": "other", "good": DATA})
    cache = Cache(tmp_path / "cache")
    with pytest.raises(Failure, match="pinned checksum") as caught:
        download.obtain(cache, "f", SHA256, lambda: [f"{server}/bad", f"{server}/none"])
    assert PASSWORD not in str(caught.value) and not list(cache.downloads.glob("[!.]*"))
    assert download.obtain(cache, "f", SHA256, lambda: [f"{server}/bad", f"{server}/good"])


def test_our_damaged_download_is_replaced(server, tmp_path):
    write(tmp_path / "www", {"f": DATA})
    obtain = functools.partial(
        download.obtain, name="f", sha256=SHA256, addresses=lambda: [f"{server}/f"]
    )
    obtain(Cache(tmp_path / "cache")).write_bytes(b"damaged")
    with pytest.raises(Failure, match="f is damaged in the cache"):
        obtain(Cache(tmp_path / "cache", offline=True))
    assert obtain(Cache(tmp_path / "cache")).read_bytes() == DATA


def test_a_download_that_is_cut_off_is_tried_again(tmp_path):
    bodies = [DATA, DATA[:3]]

    class Flaky(Guarded):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(DATA)))
            self.end_headers()
            self.wfile.write(bodies.pop())

    with serving(Flaky) as address:
        assert download.obtain(Cache(tmp_path), "f", SHA256, lambda: [address]).read_bytes() == DATA


def test_a_silent_http_server_ends_in_an_error(silent, pip, tmp_path):
    pip["timeout"] = "0.2"
    with pytest.raises(Failure, match="timed out"):
        download.obtain(Cache(tmp_path), "f", SHA256, lambda: [f"http://{silent}/f"])


@pytest.mark.parametrize("scheme", ["http", "git"])
def test_a_silent_git_server_ends_in_an_error(project, silent, monkeypatch, scheme):
    monkeypatch.setattr(remotes, "PATIENCE", 1)
    result = project.run("apply", PYTORCH_SRC=f"{scheme}://{silent}/pytorch.git", status=1)
    assert "could not clone" in result.stderr and not project.tree.exists()


def test_a_password_reaches_the_server_and_no_file(project, server, tmp_path):
    make_repo(tmp_path / "gloo", {"gloo.h": "gloo\n"})
    git(project.upstream, "submodule", "add", "--quiet", "../gloo", "third_party/gloo")
    pin = commit(project.upstream, "Add a submodule")
    write(project.line, {"base.toml": f'version = "2.6.0"\ncommit = "{pin}"\n'})
    for name in ("upstream", "gloo"):
        git(tmp_path, "clone", "--quiet", "--bare", name, f"www/{name}")
        git(tmp_path / "www" / name, "update-server-info")
    url = f"{server}/upstream"
    said = project.run("apply", PYTORCH_SRC=url).stderr
    check_out_submodule(
        Source(Cache(project.cache), project.tree, url), project.tree, "third_party/gloo"
    )
    assert (project.tree / "third_party/gloo/gloo.h").exists() and PASSWORD not in said
    stored = (one for top in (project.root, project.cache) for one in top.rglob("*"))
    assert not [one for one in stored if one.is_file() and PASSWORD.encode() in one.read_bytes()]


@pytest.mark.parametrize(
    ("url", "parent", "resolved"),
    [
        ("../a/b.git", "https://host/team/pytorch.git", "https://host/team/a/b.git"),
        ("../b.git", "git@host:team/pytorch.git/", "git@host:team/b.git"),
        ("./b", "/srv/pytorch", "/srv/pytorch/b"),
        ("../b", "file:///srv/pytorch", "file:///srv/b"),
    ],
)
def test_relative_submodule_addresses(tmp_path, url, parent, resolved):
    make_repo(tmp_path / "r", {".gitmodules": f'[submodule "x.y"]\npath = p\nurl = {url}\n'})
    assert remotes.submodules(tmp_path / "r", "HEAD", parent) == {"p": ("x.y", resolved)}


def test_mirrors_come_from_both_of_apts_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(debian, "APT", tmp_path)
    monkeypatch.setattr(debian, "_host_release", lambda: "bookworm")
    one_line = "deb [arch=amd64] http://a/ bookworm main\n# deb http://no/ bookworm main\n"
    stanzas = (
        f"URIs: mirror+file://{tmp_path}/list\nSuites: bookworm-updates bookworm\n\n"
        "URIs: http://no/\nSuites: bookworm\nEnabled: no\n\nURIs: http://no/\nSuites: nodistro\n"
    )
    write(
        tmp_path,
        {"sources.list": one_line, "sources.list.d/d.sources": stanzas, "list": "http://b/\n"},
    )
    assert debian.mirrors(None) == ["http://a/", "http://b/"]
    monkeypatch.setattr(debian, "_host_release", lambda: None)
    assert (debian.mirrors(None), debian.mirrors("http://c/")) == ([], ["http://c/"])
