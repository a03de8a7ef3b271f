"""Runs every `sh` block of the manual's two pages on authoring, in order, through make."""

import os
import re
import shutil
import subprocess
import sys

from authoring import release, share_ghstack, three_patches
from support import GIT_VARIABLES, git, numbered, write
from torchpatch.project import PACKAGE

ROOT = PACKAGE.parents[1]
LAUNCHER = f"""#!{sys.executable}
import sys
from pathlib import Path
sys.path.insert(0, {str(PACKAGE.parent)!r})
from torchpatch.cli import main
from torchpatch.project import Project
main.find_project = lambda cwd: Project(cwd, cwd)
main.main()
"""
# What the reader does in an editor, as sed scripts.
EDITS = {
    "Reorder patches": "1{h;d};2G",
    "Drop a patch": "2d",
    "Resolve a patch that no longer applies": "/^[<=>]\\{7\\}/d;/goodbye/d",
}
OURS = ["one.patch", "two.patch", "three.patch"]
GREETING, NAMES = "core-add-a-greeting.patch", "core-add-names.patch"


def blocks(page):
    for section in (ROOT / "docs" / page).read_text().split("\n## ")[1:]:
        for block in re.findall(r"(?ms)^```sh\n(.*?)^```", section):
            yield section.partition("\n")[0], block


def run_block(project, title, block):
    script = re.sub(r"(?m)^(.*?) +# stops at the conflict$", r"if \1; then exit 9; fi", block)
    editor = f"sed -i -e {EDITS.get(title, '')}"
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "GIT_"))
    }
    env |= GIT_VARIABLES | {
        "TORCHPATCH_CACHE": str(project.cache),
        "EDITOR": editor,
        "GIT_SEQUENCE_EDITOR": f"sed -i '{EDITS.get(title, '')}'",
    }
    result = subprocess.run(
        ["bash", "-e", "-c", script], cwd=project.root, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{title}\n{result.stdout}{result.stderr}"
    return result.stdout


def test_the_manual_from_start_to_finish(project):
    share_ghstack(three_patches(project))
    pin = release(project, {"torch/a.py": numbered("a", line17="# moved on")})
    (project.folder / "pytorch-mirror").symlink_to(project.upstream)
    shutil.copy(ROOT / "Makefile", project.root)
    write(project.root, {"scripts/torchpatch": LAUNCHER})
    (project.root / "scripts/torchpatch").chmod(0o755)

    def listed():
        return re.findall(r"(?m)^\S+\.patch", (project.line / "series").read_text())

    def greeting():
        return (project.line / GREETING).read_text()

    team, rehearsal = project.folder / "team-patches", project.folder / "rehearsal.git"
    checks = {
        "Add a patch": lambda out: (project.root / "test/test_greeting.py").exists(),
        "Edit a patch": lambda out: "+FAREWELL" in greeting(),
        "See what is not exported": lambda out: '"unexported": []' in out,
        "Split a patch": lambda out: listed() == [*OURS, NAMES, GREETING],
        "Reorder patches": lambda out: listed() == [*OURS, GREETING, NAMES],
        "Drop a patch": lambda out: listed() == [*OURS, GREETING],
        "Keep your team's own patches": lambda out: (team / "use-our-farewell.patch").exists(),
        "Leave out patches of ours": lambda out: (
            "see you" not in (project.tree / "torch/_greeting.py").read_text()
        ),
        "Resolve a patch that no longer applies": lambda out: (
            ' FAREWELL = "so long"\n+FAREWELL = "see you"'
            in (team / "use-our-farewell.patch").read_text()
        ),
        "Move the pin": lambda out: pin in (project.line / "base.toml").read_text(),
        "Rehearse": lambda out: "/pull/" in out and "Pull-Request" not in greeting(),
        "Update the pull requests": lambda out: (
            "WELCOME" in git(rehearsal, "show", "gh/rehearsal/1/head:torch/_greeting.py")
        ),
    }
    for title, block in (*blocks("patches-howto.md"), *blocks("upstreaming.md")):
        assert checks.pop(title)(run_block(project, title, block)), title
    assert not checks
