"""Runs the tool's own tests."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

from torchpatch import environments, log, process
from torchpatch.errors import Failure
from torchpatch.settings import Settings
from torchpatch.verify.batch import Results, workers
from torchpatch.verify.journal import Outcome, Result

TESTS = "tools/test"


def environment(settings: Settings) -> Path:
    return environments.named(settings, "development", *environments.requirements("tool"))


def run_tool_tests(settings: Settings) -> Results:
    if not (settings.root / TESTS).is_dir():
        return {TESTS: Result(Outcome.SKIPPED, detail="only a clone has the tool's tests")}
    python = environment(settings)
    log.info("Testing the tool")
    with tempfile.TemporaryDirectory(prefix="torchpatch-") as folder:
        report, printed = Path(folder, "report.xml"), Path(folder, "printed")
        options = ["--quiet", "--tb=short", f"--numprocesses={workers(settings)}"]
        command: process.Command = [python, "-m", "pytest", *options, f"--junitxml={report}", TESTS]
        env = environments.activated(python)
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        status = process.logged(command, printed, cwd=settings.root, env=env)
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        results = {_name(case): _result(case) for case in cases}
        if status and all(result.outcome != Outcome.FAILED for result in results.values()):
            raise Failure(
                "pytest could not run the tool's tests", process.tail(printed.read_bytes())
            )
        log.info(f"  {TESTS}: {process.tail(printed.read_bytes(), 1)}")
    return results


def _name(case: ElementTree.Element) -> str:
    module, *classes = case.get("classname", "").removeprefix("tools.test.").split(".")
    return "::".join([f"{TESTS}/{module}.py", *classes, case.get("name", "")])


def _result(case: ElementTree.Element) -> Result:
    outcomes = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
    for child in case:
        if child.tag in outcomes:
            return Result(outcomes[child.tag], detail=child.text or child.get("message", ""))
    return Result(Outcome.PASSED)
