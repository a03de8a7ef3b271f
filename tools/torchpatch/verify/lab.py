"""Gives the results of test files on commits: from the cache, or by building and running."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch import files, log
from torchpatch.errors import Failure
from torchpatch.testing import journal, pool, runner
from torchpatch.testing.journal import Outcome, Result, Run
from torchpatch.verify import torchbind
from torchpatch.verify.subject import Build, Subject


@dataclass(frozen=True)
class Job:
    build: Build
    tests: str
    """The commit that the test file is taken from."""
    file: str
    only: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    attempt: int = 0
    """Tells a deliberate rerun from the run before it."""
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class Limits:
    test_seconds: float
    run_seconds: float | None = None
    fresh: bool = False
    """Whether the results of earlier runs are set aside."""


class _OutOfTime(BaseException):
    pass


class Lab:
    def __init__(self, subject: Subject, limits: Limits, folder: Path) -> None:
        self.subject = subject
        self.limits = limits
        self.folder = folder
        self.deadline = limits.run_seconds and time.monotonic() + limits.run_seconds
        self.out_of_time = False
        self.failure: Failure | None = None
        """What stopped the work. Results that were in by then are still given."""
        self._finished: list[Job] = []
        self._journals: dict[Job, Path] = {}
        (folder / "results").mkdir(parents=True, exist_ok=True)

    @property
    def files_run(self) -> int:
        return len(self._finished)

    def result(self, job: Job) -> Run | None:
        """None if the job has not run to its end."""
        if not self.subject.content.test_entry(job.tests, job.file):
            return Run({}, unloaded=Result(Outcome.MISSING, detail="the file does not exist"))
        run = journal.read(self._journal(job))
        return run if run.complete else None

    def run(self, jobs: Iterable[Job]) -> None:
        """Do what the cache lacks, visiting each build once and in the series' order."""
        jobs = sorted(jobs, key=lambda job: self.subject.position(job.build))
        wanted = {self._journal(job): job for job in jobs if self.result(job) is None}
        visits: dict[str, list[Job]] = {}
        for job in wanted.values():
            visits.setdefault(self.subject.key(job.build), []).append(job)
        if self.out_of_time or self.failure or not visits:
            return
        try:
            with _until(self.deadline):
                for group in visits.values():
                    self._visit(group)
        except _OutOfTime:
            self.out_of_time = True
        except Failure as failure:
            self.failure = failure

    def _journal(self, job: Job) -> Path:
        if job not in self._journals:
            key = files.digest(
                self.subject.key(job.build),
                self.subject.content.tests_key(job.tests, job.file),
                repr((job.file, job.only, job.left_out, job.attempt, runner.PYTEST_OPTIONS)),
                runner.PLUGIN.read_bytes(),
            )
            path = self.folder / "results" / f"{key[:32]}.jsonl"
            if path not in self._journals.values():
                timeout = journal.read(path).timeout
                if self.limits.fresh or (timeout and timeout < self.limits.test_seconds):
                    path.unlink(missing_ok=True)
            self._journals[job] = path
        return self._journals[job]

    def _visit(self, jobs: Sequence[Job]) -> None:
        build, content = jobs[0].build, self.subject.content
        scratch = self.folder / "tests"
        log.info(f"Testing {self.subject.describe(build)}")
        with contextlib.ExitStack() as stack:
            try:
                python, torch = stack.enter_context(self.subject.opened(build))
            except Failure as error:
                where = f"This was {self.subject.describe(build)}."
                raise Failure(error.cause, *error.advice, where) from None
            kernels = self.folder / "kernels" / self.subject.header_key(build)[:16]
            tasks, sizes = {}, {}
            for job in jobs:
                tests = content.export_tests(job.tests, scratch)
                text = (tests / job.file).read_bytes()
                if torchbind.is_loaded_by(text) and (tests / torchbind.SOURCE).exists():
                    sources = (tests / torchbind.SOURCE, tests / torchbind.HEADER)
                    library = kernels / f"{files.digest(*map(files.sha256, sources))[:16]}.so"
                    stack.enter_context(torchbind.provided(torch, tests, library))
                sizes[job] = len(text)
                tasks[job] = runner.Task(
                    python, torch, tests, job.file, job.only, job.left_out, self._journal(job),
                    self.limits.test_seconds,
                )  # fmt: skip

            def work(job: Job, cache: Path, stop: threading.Event) -> None:
                started = time.monotonic()
                runner.run_file(tasks[job], cache, stop)
                if (run := journal.read(tasks[job].journal)).complete:
                    took = log.duration(time.monotonic() - started)
                    log.info(f"  {job.file}, {job.label}: {run.tally} ({took})")
                    self._finished.append(job)

            pool.run_each(self.subject.settings, sizes.items(), kernels, work)


@contextlib.contextmanager
def open_lab(subject: Subject, limits: Limits) -> Iterator[Lab]:
    line = subject.series.line
    folder = subject.settings.cache.results(line)
    with files.locked(folder / "lock", f"the test results of {line}"):
        files.remove(folder / "tests")
        try:
            yield Lab(subject, limits, folder)
        finally:
            files.remove(folder / "tests")


@contextlib.contextmanager
def _until(deadline: float | None) -> Iterator[None]:
    """Interrupt the block at `deadline`, as Ctrl-C would: a compile stops too, and resumes."""
    if not deadline:
        yield
        return

    def expire(*_: object) -> None:
        raise _OutOfTime

    if (remaining := deadline - time.monotonic()) <= 0:
        expire()
    previous = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, remaining)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
