"""ruff and mypy on the project's own code."""

from torchpatch import environments, log, process
from torchpatch.lint.findings import Finding
from torchpatch.settings import Settings
from torchpatch.testing import selftest


def is_clone(settings: Settings) -> bool:
    return (settings.root / "pyproject.toml").is_file()


def check_code(settings: Settings, *, fix: bool) -> list[Finding]:
    python = selftest.environment(settings)
    commands = {
        "ruff": ["ruff", "check", "--output-format=concise", *(["--fix"] if fix else [])],
        "ruff format": ["ruff", "format", *([] if fix else ["--check"])],
        "mypy": ["mypy", f"--cache-dir={settings.cache.lint('mypy')}"],
    }
    findings = []
    for name, words in commands.items():
        log.info(f"Running {name}")
        env = environments.activated(python)
        result = process.run([python, "-m", *words], cwd=settings.root, env=env, check=False)
        if result.returncode:
            printed = (result.stdout + result.stderr).decode(errors="replace").strip()
            findings.append(Finding(name, "\n" + printed))
    return findings
