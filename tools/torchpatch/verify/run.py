"""One run of verify: plans every job, has them run, and gathers the verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchpatch.errors import Failure
from torchpatch.series.load import find_patch
from torchpatch.series.patch import Patch
from torchpatch.settings import Settings
from torchpatch.verify import proof, suites
from torchpatch.verify.lab import Limits, open_lab
from torchpatch.verify.plan import FILE_NAME, Plan, read_plan, suite_file, suite_name
from torchpatch.verify.subject import Subject, checkout_subject, wheel_subject


@dataclass(frozen=True)
class Scope:
    patches: tuple[str, ...] | None = None
    """None for all of them; and likewise for the suites."""
    suites: tuple[str, ...] | None = None
    python_only: bool = False


@dataclass(frozen=True)
class Report:
    subject: Subject
    proofs: tuple[proof.Proof, ...]
    comparisons: tuple[suites.Comparison, ...]
    notes: tuple[str, ...]
    left: tuple[str, ...]
    """What this run was asked for, or passed over, and a full one would do."""
    files_run: int
    out_of_time: bool
    failure: Failure | None

    @property
    def ok(self) -> bool:
        verdicts = [one.verdict for one in self.proofs] + [one.verdict for one in self.comparisons]
        return not self.failure and "failed" not in verdicts


def verify(settings: Settings, scope: Scope, limits: Limits) -> Report:
    series = settings.selection.load()
    plan = read_plan([series.folder, settings.extra])
    named = [find_patch(name, series.patches) for name in scope.patches or ()]
    subject = (wheel_subject if scope.python_only else checkout_subject)(settings, series)
    patches = [patch for patch in series.patches if scope.patches is None or patch in named]
    if passed_over := [patch.name for patch in named if patch not in subject.patches]:
        raise Failure(f"{passed_over[0]} needs the compiler", "Run this without PYTHON_ONLY.")
    names, notes = _choose_suites(subject, plan, scope)

    # A patch that is verified alone is not worth a compile that only the later ones need.
    cheap = named and not any(subject.needs_compiler(subject.commit_of(one)) for one in named)
    end = None if cheap and subject.end.compiled and not names else subject.end
    trials = [(one, proof.plan_trials(subject, one, end)) for one in patches if _can(subject, one)]
    with open_lab(subject, limits) as lab:
        jobs = [job for _, planned in trials for trial in planned for job in trial.jobs]
        lab.run(jobs + [job for name in names for job in suites.plan_runs(lab, plan, name)])
        judged = {patch.path: proof.judge(lab, patch, planned) for patch, planned in trials}
        # Every rerun comes before any tracing, while the build is still at the series' end.
        compared = [suites.compare(lab, plan, name) for name in names]
        compared = [suites.trace(lab, plan, comparison) for comparison in compared]
    proofs = [judged.get(one.path) or proof.Proof(one, "not run", left=one.name) for one in patches]
    left = [one.left for one in proofs if one.left]
    left += [f"the suite {one.suite}" for one in compared if one.verdict == "not run"]
    if scope.python_only and scope.suites is None and plan.suites:
        left.append("upstream's suites")
    return Report(
        subject, tuple(proofs), tuple(compared), tuple(notes), tuple(left), lab.files_run,
        lab.out_of_time, lab.failure,
    )  # fmt: skip


def _can(subject: Subject, patch: Patch) -> bool:
    """Whether the patch is there, and so are its tests: a wheel has none of upstream's."""
    if patch not in subject.patches:
        return False
    commit = subject.commit_of(patch)
    selected = [test.partition("::")[0] for test in map(str, patch.trailers.tests) if "::" in test]
    return subject.has_upstream_tests or all(
        subject.content.test_entry(commit, file) for file in selected
    )


def _choose_suites(subject: Subject, plan: Plan, scope: Scope) -> tuple[Sequence[str], list[str]]:
    """The suites to run, and what to say of those that cannot be."""
    if scope.suites == ():
        return [], []
    if not subject.has_upstream_tests:
        cause = "the official wheel does not hold them"
        advice = (
            "Leave out PYTHON_ONLY to run them."
            if scope.python_only and subject.series.pin.archive
            else "Set PYTORCH_SRC to a checkout of the release to run them."
        )
        if scope.suites or scope.patches == ():
            raise Failure(f"upstream's suites cannot be run: {cause}", advice)
        return [], [f"Upstream's suites were not run: {cause}. {advice}"]
    if scope.suites is None:
        unnamed = f"Upstream's suites were not run: {subject.series.folder / FILE_NAME} names none."
        return plan.suites, [] if plan.suites else [unnamed]
    chosen = list(dict.fromkeys(map(suite_name, scope.suites)))
    for name in chosen:
        if suite_file(name) not in subject.content.base_tests:
            raise Failure(
                f"PyTorch {subject.series.pin.version} has no {suite_file(name)}",
                *([f"The line's suites are: {' '.join(plan.suites)}"] if plan.suites else []),
            )
    return chosen, []
