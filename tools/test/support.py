"""A tiny stand-in for PyTorch, and a project with one line that patches it."""

import contextlib
import io
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from torchpatch import project
from torchpatch.cache import Cache
from torchpatch.cli import main
from torchpatch.project import PACKAGE
from torchpatch.series.load import Selection
from torchpatch.source.base import Source

LINE = "2.6.0"
GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "torchpatch maintainers" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "maintainers@torchpatch.invalid" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_DATE": "2020-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")},
}


def numbered(word, **changed):
    """Twenty lines; `line7="text"` replaces the seventh."""
    return "".join(changed.get(f"line{n}", f"# {word} {n}") + "\n" for n in range(1, 21))


UPSTREAM_FILES = {
    "torch/__init__.py": numbered("init"),
    "torch/a.py": numbered("a"),
    "torch/b.py": numbered("b"),
    "torch/csrc/c.cpp": numbered("c"),
    "README.md": "PyTorch\n",
    ".gitignore": "*.log\n__pycache__/\n",
}


def git_bytes(repo, *arguments):
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | GIT_VARIABLES
    command = ["git", "-c", "protocol.file.allow=always", *arguments]
    result = subprocess.run(command, cwd=repo, env=env, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def git(repo, *arguments):
    return git_bytes(repo, *arguments).decode().strip()


def write(folder, files):
    """Write text or bytes by path; None deletes."""
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(repo, message, files=None):
    write(repo, files or {})
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(folder, files):
    folder.mkdir(parents=True)
    git(folder, "init", "--quiet", "--template=", "-b", "main")
    return commit(folder, "Release", files)


def as_make_would(words, variables):
    """The arguments for variables that were typed after `make`, and so are exported as well."""
    command, *rest = map(str, words)
    return [command, f"--make-variables={' '.join(variables)}", *rest]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str


class Project:
    """`upstream` stays at the pin; `author` is where patches are made; `tree` gets patched."""

    def __init__(self, folder, files=UPSTREAM_FILES):
        self.folder = folder
        self.root = folder / "project"
        self.upstream = folder / "upstream"
        self.author = folder / "author"
        self.cache = folder / "cache"
        self.line = self.root / "patches" / LINE
        self.tree = self.root / "pytorch" / LINE
        self.pin = make_repo(self.upstream, files)
        git(folder, "clone", "--quiet", "--template=", self.upstream, self.author)
        pin = f'version = "{LINE}"\ncommit = "{self.pin}"\nrepository = "{self.upstream}"\n'
        write(self.line, {"base.toml": pin, "series": ""})

    @property
    def selection(self):
        return Selection(self.line)

    @property
    def source(self):
        return Source(Cache(self.cache), self.tree)

    @property
    def place(self):
        return project.Project(self.root, self.root)

    def add_patch(self, name, files=None, message=None, folder=None):
        """Commit `files` in the author's clone, and list that commit as the patch `name`."""
        commit(self.author, message or f"[test] {Path(name).stem}", files)
        patch = git_bytes(self.author, "format-patch", "-1", "-k", "--stdout", "--binary")
        return self.add_patch_file(name, patch, folder)

    def add_patch_file(self, name, content, folder=None):
        folder = folder or self.line
        write(folder, {name: content})
        with (folder / "series").open("a") as series:
            series.write(name + "\n")
        return folder / name

    def run(self, *words, status=0, **variables):
        """Run the command line in this process, and check its exit status."""
        out, err = io.StringIO(), io.StringIO()
        env = {"TORCHPATCH_CACHE": str(self.cache)} | {k: str(v) for k, v in variables.items()}
        with (
            mock.patch.dict(os.environ, env),
            mock.patch.object(main, "find_project", lambda cwd: self.place),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            result = Result(main.run(as_make_would(words, variables)), "", "")
        result.stdout, result.stderr = out.getvalue(), err.getvalue()
        assert result.status == status, result.stdout + result.stderr
        return result

    def start(self, *words, prelude="", **variables):
        """Start the command line in a process of its own, after the Python in `prelude`."""
        program = (
            "from pathlib import Path\n"
            "from torchpatch import project\n"
            "from torchpatch.cli import main\n"
            f"main.find_project = lambda cwd: project.Project(*[Path({str(self.root)!r})] * 2)\n"
            f"{prelude}\nmain.main()"
        )
        env = {"TORCHPATCH_CACHE": str(self.cache), "PYTHONPATH": str(PACKAGE.parent), **variables}
        return subprocess.Popen(
            [sys.executable, "-c", program, *as_make_would(words, variables)],
            env=os.environ | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
