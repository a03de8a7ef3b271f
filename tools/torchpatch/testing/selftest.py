"""Runs the tool's own tests."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

from torchpatch import environments, log, process
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.testing.batch import Results
from torchpatch.testing.journal import Outcome, Result
from torchpatch.testing.pool import workers

TESTS = "tools/test"
COMPILER_TESTS = "tools/test_compiler"
# `make test LINE=...` exports its variables, which the commands under test would read.
_MAKE_VARIABLES = "LINE PROFILE PYTORCH_SRC EXTRA SKIP BASE JOBS PYTHON OFFLINE WHEEL PATCH ONLY"


def environment(settings: Settings) -> Path:
    return environments.named(settings.cache, "development")


def run_tool_tests(settings: Settings, tests: str = TESTS) -> Results:
    if not (settings.root / tests).is_dir():
        return {tests: Result(Outcome.SKIPPED, detail="only a clone has the tool's tests")}
    python = environment(settings)
    log.info("Testing the tool")
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as folder:
        report, printed = Path(folder, "report.xml"), Path(folder, "printed")
        options = ["--quiet", "--tb=short", f"--numprocesses={workers(settings)}"]
        command: process.Command = [python, "-m", "pytest", *options, f"--junitxml={report}", tests]
        env = environments.activated(python)
        for name in ("PYTHONDONTWRITEBYTECODE", *_MAKE_VARIABLES.split()):
            env.pop(name, None)
        status = process.logged(command, printed, cwd=settings.root, env=env)
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        results = {_name(case): _result(case) for case in cases}
        if status and all(result.outcome != Outcome.FAILED for result in results.values()):
            raise Failure(
                "pytest could not run the tool's tests", process.tail(printed.read_bytes())
            )
        log.info(f"  {tests}: {process.tail(printed.read_bytes(), 1)}")
    return results


def _name(case: ElementTree.Element) -> str:
    # A file that cannot be collected has no class name, and its own in place of a test's.
    steps = (case.get("classname") or case.get("name", "")).split(".")
    return "::".join(["/".join(steps[:3]) + ".py", *steps[3:], case.get("name", "")])


def _result(case: ElementTree.Element) -> Result:
    outcomes = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
    for child in case:
        if child.tag in outcomes:
            return Result(outcomes[child.tag], detail=child.text or child.get("message", ""))
    return Result(Outcome.PASSED)
