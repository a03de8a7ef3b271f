"""ruff, mypy, import-linter and actionlint on the project's own code."""

from pathlib import Path

from torchpatch import environments, log, process
from torchpatch.build import toolchain
from torchpatch.cache import Cache
from torchpatch.lint.findings import Finding
from torchpatch.testing import selftest


def actionlint(cache: Cache) -> Path | None:
    """It comes with the pinned toolchain, which not every machine can run."""
    return toolchain.actionlint(cache) if toolchain.is_pinned(None) else None


def check_code(cache: Cache, root: Path, *, fix: bool) -> list[Finding]:
    python = selftest.environment(cache)
    env = environments.activated(python) | {"PYTHONPATH": str(root / "tools")}
    commands = {
        "ruff": ["ruff", "check", "--output-format=concise", *(["--fix"] if fix else [])],
        "ruff format": ["ruff", "format", *([] if fix else ["--check"])],
        "mypy": ["mypy", f"--cache-dir={cache.lint('mypy')}"],
        "import-linter": ["lint-imports", "--no-cache"],
    }
    workflows = sorted(map(str, root.glob(".github/workflows/*.yml")))
    if workflows and (program := actionlint(cache)):
        commands["actionlint"] = [str(program), *workflows]
    findings = []
    for name, words in commands.items():
        log.info(f"Running {name}")
        result = process.run(words, cwd=root, env=env, check=False)
        if result.returncode:
            printed = (result.stdout + result.stderr).decode(errors="replace").strip()
            findings.append(Finding(name, "\n" + printed))
    return findings
