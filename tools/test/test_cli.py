"""Options, the environment, and the cache, through the real Makefile where that matters."""

import os
import shutil
import subprocess
import sys

import pytest

from support import write
from torchpatch import __version__, files, log, markdown
from torchpatch.cache import Cache
from torchpatch.cli import main, options
from torchpatch.project import PACKAGE

LAUNCHER = f"""#!{sys.executable}
import sys
sys.path.insert(0, {str(PACKAGE.parent)!r})
from torchpatch.cli import main
from torchpatch.project import Project
main.find_project = lambda cwd: Project(cwd, cwd)
main.main()
"""


def make(project, *words, **exported):
    shutil.copy(PACKAGE.parents[1] / "Makefile", project.root)
    write(project.root, {"scripts/torchpatch": LAUNCHER})
    (project.root / "scripts/torchpatch").chmod(0o755)
    env = {"PATH": os.environ["PATH"], "TORCHPATCH_CACHE": str(project.cache), **exported}
    return subprocess.run(
        ["make", *words], cwd=project.root, env=env, capture_output=True, text=True
    )


def fill_cache(project):
    cache = Cache(project.cache)
    made = [cache.build(name) for name in ("2.6.0-dev", "2.6.0-release", "2.16.0-dev-git")]
    for folder in (*made, cache.checksums):
        write(folder, {"file": "x"})
    cache.close()
    return [*made, project.cache / "checksums"]


def test_help_lists_every_target_and_option(project):
    printed = make(project, "help").stdout
    targets = (project.root / "Makefile").read_text().partition("TARGETS :=")[2].split("\n\n")[0]
    assert set(targets.replace("\\", "").split()) == set(main.COMMANDS)
    for command in main.COMMANDS:
        assert f"\n{command} " in printed
        for option in (*main.own_options(command), *options.COMMON):
            assert option.name in printed


def test_version_and_debug(project, capsys):
    with pytest.raises(SystemExit):
        main.run(["--version"])
    assert capsys.readouterr().out == f"torchpatch {__version__}\n"
    write(project.line, {"series": "absent.patch\n"})
    assert "Traceback" not in project.run("apply", status=1).stderr
    assert "Traceback" in project.run("apply", "--debug", status=1).stderr


def test_what_deletes_counts_on_the_command_line_alone(project):
    made = fill_cache(project)
    result = make(project, "clean", ALL="1", LINE="2.6.0", PROFILE="production", ARGS="--all")
    assert result.returncode == 0 and "ALL in the environment is ignored" in result.stderr
    assert all(folder.exists() for folder in made)
    make(project, "clean", "ALL=1", LINE="2.16.0")
    assert not any(folder.exists() for folder in made)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("export", "FORCE UNSHARE TO_LINE"),
        ("rebase", "ONTO CONTINUE DROP ABORT"),
        ("submit", "CONFIRM FORCE PATCH REMOTE REMOTE_BRANCH UPDATE_FIELDS"),
        ("lint", "FIX"),
        ("uninstall", "PYTHON"),
    ],
)
def test_each_go_ahead_is_typed_only(command, names):
    assert set(names.split()) <= {one.name for one in main.own_options(command) if one.typed_only}


def test_a_variable_from_the_environment_is_named(project):
    project.add_patch("a.patch", {"a": "a\n"})
    result = make(project, "apply", SKIP="a", PROFILE="production")
    assert result.returncode == 0 and "SKIP=a comes from the environment" in result.stderr
    assert "environment" not in make(project, "apply", "SKIP=", SKIP="flake8").stderr
    assert (project.tree / "a").exists()
    error = make(project, "build", PROFILE="production").stderr
    assert "error: PROFILE=production, from the environment, is not one of dev, release" in error


def test_clean_frees_only_what_is_named(project):
    made = fill_cache(project)

    def left():
        return [folder for folder in made if folder.exists()]

    assert "build/2.6.0-release" in project.run("clean").stdout and left() == made
    project.run("clean", LINE="2.6.0", PROFILE="dev")
    assert left() == made[1:]
    project.run("clean", LINE="2.6.0")
    assert left() == made[2:]


def test_clean_keeps_what_the_tool_did_not_make(project):
    theirs = ["uv/x", "build/my-app/y", "build/2.6.0-dev-deleted/z", "downloads/thesis.pdf"]
    write(project.cache, dict.fromkeys(theirs, "theirs"))
    made = fill_cache(project)
    cache = Cache(project.cache)
    write(cache.uv, {"ours": "x"})
    cache.close()
    project.run("clean", ALL=1)
    assert all((project.cache / name).exists() for name in theirs)
    assert not any(folder.exists() for folder in made)


def test_clean_waits_for_a_running_command(project):
    made = fill_cache(project)
    running = Cache(project.cache)
    running.build("2.6.0-dev")
    child = project.start("clean", "--all")
    assert any("Waiting for another run" in line for line in child.stdout)
    assert all(folder.exists() for folder in made)
    running.close()
    child.communicate()
    assert child.returncode == 0 and not any(folder.exists() for folder in made)


def test_a_killed_write_is_cleared_by_the_next(tmp_path):
    write(tmp_path, {".file.partial/half": "x", ".file.writing": ""})
    files.write(tmp_path / "file", b"whole")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://ci:p@ss@host/x.git.", "at https://***@host/x.git."),
        ("'https://token@host/' redis://:word@host", "'https://***@host/' redis://***@host"),
        ("ssh://git@host/x https://host/a@b", "ssh://git@host/x https://host/a@b"),
    ],
)
def test_secrets_are_hidden(text, shown):
    assert log.without_secrets(text) == shown


def test_text_stays_text_in_markdown():
    assert markdown.escaped("a|b #1 <i> __x__ a_b\n`") == r"a\|b \#1 \<i> \_\_x\_\_ a_b \`"
