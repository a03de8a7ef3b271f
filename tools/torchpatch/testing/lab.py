"""Gives the results of test files: from the cache, under a hash of their inputs, or by running."""

import concurrent.futures
import functools
import glob
import os
import platform
import queue
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchpatch import environments, files, log
from torchpatch.build import toolchain
from torchpatch.build.target import Target
from torchpatch.testing import journal, runner
from torchpatch.testing.journal import Outcome, Result, Run
from torchpatch.testing.tasks import Files, Task, Torch

Results = dict[str, Result]
"""By `file::Class::name`, or by the file where it stands or falls as a whole."""


def workers(jobs: int | None) -> int:
    return jobs or min(len(os.sched_getaffinity(0)), 8)


@dataclass
class Lab:
    target: Target
    fresh: bool = False
    """Whether the results of earlier commands are set aside."""
    test_seconds: float = 900
    finished: list[Task] = field(default_factory=list, init=False)
    """What had to be run."""
    _seen: set[Path] = field(default_factory=set, init=False)
    _complete: dict[Path, Run] = field(default_factory=dict, init=False)
    """Held here, since another command may take a result out of the cache."""

    def check(self, tasks: Sequence[Task]) -> Results:
        """Run tasks that ought to pass: the cache serves only those that did."""
        for task in tasks:
            if not journal.read(self._journal(task)).sound:
                self.forget(task)
        self.run(tasks)
        if reused := sum(task not in self.finished for task in tasks):
            log.info(f"Reused the results of {log.count(reused, 'file')}; FRESH=1 runs them again")
        return dict(sorted(pair for task in tasks for pair in self._results(task).items()))

    def run(self, tasks: Iterable[Task]) -> None:
        """Do what the cache lacks, opening each PyTorch once and in the order given."""
        visits: dict[Torch, dict[Path, Task]] = {}
        for task in tasks:
            if self.result(task) is None:
                visits.setdefault(task.torch, {})[self._journal(task)] = task
        for torch, group in visits.items():
            self._visit(torch, list(group.values()))

    def result(self, task: Task) -> Run | None:
        """None if the task has not run to its end."""
        if task.files.key(task.file) is None:
            return Run(unloaded=Result(Outcome.MISSING, detail="the file does not exist"))
        path = self._journal(task)
        if path not in self._complete and (run := journal.read(path)).complete:
            self._complete[path] = run
        return self._complete.get(path)

    def forget(self, task: Task) -> None:
        self._journal(task).unlink(missing_ok=True)
        self._complete.pop(self._journal(task), None)

    def _results(self, task: Task) -> Results:
        run = self.result(task)
        assert run
        if run.unloaded:
            return {task.file: run.unloaded}
        absent = Result(Outcome.MISSING, detail="no such test")
        found = run.tests | dict.fromkeys(filter(run.lacks, task.only), absent)
        named = {f"{task.file}::{name}".removesuffix("::"): one for name, one in found.items()}
        return named or {task.file: Result(Outcome.MISSING, detail="it holds no tests")}

    def _journal(self, task: Task) -> Path:
        key = files.digest(
            self._machine,
            task.torch.key,
            task.files.key(task.file) or "",
            task.lent.shared if task.lent else "",
            repr((task.file, task.only, task.left_out, task.options, task.attempt)),
        )
        path = self.target.cache.results(task.torch.release) / "results" / f"{key[:32]}.jsonl"
        if path not in self._seen:
            self._seen.add(path)
            if self.fresh or journal.read(path).timeout < self.test_seconds:
                path.unlink(missing_ok=True)
        return path

    @functools.cached_property
    def _machine(self) -> str:
        """The inputs that all tasks share."""
        gpus = sorted(glob.glob("/dev/nvidia[0-9]*")), os.environ.get("CUDA_VISIBLE_DEVICES")
        python = environments.python_version(self.target.python)
        pinned = toolchain.is_pinned(self.target.toolchain)
        compiler = files.sha256(toolchain.LOCK) if pinned else os.environ.get("CXX")
        machine = python, platform.machine(), platform.libc_ver(), gpus, compiler
        return files.digest(repr(machine), *map(files.sha256, sorted(runner.GUEST.glob("*.py"))))

    def _visit(self, torch: Torch, tasks: Sequence[Task]) -> None:
        target = self.target
        home = target.cache.results(torch.release)
        log.info(f"Testing {torch.name}")
        with target.cache.locked(home), torch.opened() as runtime:
            (home / "results").mkdir(parents=True, exist_ok=True)
            choice = target.toolchain if runtime.has_torch else "system"
            compiler = toolchain.compiler_variables(target.cache, target.python, choice)
            folders = _place(tasks, home / "files")
            kernels: queue.LifoQueue[Path] = queue.LifoQueue()
            for number in reversed(range(workers(target.jobs))):
                kernels.put(home / "kernels" / torch.binaries[:12] / str(number))

            def work(task: Task) -> None:
                started, own = time.monotonic(), kernels.get()
                try:
                    server.run(task, self._journal(task), own)
                finally:
                    kernels.put(own)
                if run := self.result(task):
                    self.finished.append(task)
                    name = ", ".join(filter(None, [task.file, task.label]))
                    log.info(f"  {name}: {run.tally} ({log.duration(time.monotonic() - started)})")

            def size(task: Task) -> int:
                return Path(folders[task.files][0], task.file).stat().st_size

            with (
                runner.serving(runtime, compiler, folders, self.test_seconds) as server,
                concurrent.futures.ThreadPoolExecutor(workers(target.jobs)) as pool,
            ):
                try:
                    # The largest go first, so that no worker is left with a long one at the end.
                    list(pool.map(work, sorted(tasks, key=size, reverse=True)))
                finally:
                    server.stop.set()


def _place(tasks: Sequence[Task], home: Path) -> dict[Files, list[str]]:
    """Each kind of files reuses the same few folders, where little then has to be written."""
    folders: dict[Files, list[str]] = {}
    for one in dict.fromkeys(one for task in tasks for one in (task.files, task.lent) if one):
        number = sum(type(other) is type(one) for other in folders)
        folders[one] = list(map(str, one.place(home / f"{type(one).__name__}-{number}")))
    return folders
