"""The baseline that a gate runs, alone or as the fallback for a stored one."""

from contextlib import ExitStack
from pathlib import Path

from oloproof.gate import baselines
from oloproof.gate.ancestry import fetchable_ref
from oloproof.gate.context import ProjectContext
from oloproof.gate.git import ref_error
from oloproof_runner.config.pairing import pair_key_under
from oloproof_runner.config.project import Project
from oloproof_runner.run_record import Provenance
from oloproof_runner.run_status import n_cases_required
from oloproof_runner.store import StoredRun
from oloproof_runner.store.observations import observe
from oloproof_runner.systems.kind import AnswerSource


def baseline_to_run(
    project: Project,
    context: ProjectContext,
    ref: str | None,
    config: Path | None,
    checkouts: ExitStack,
) -> Project | None:
    """Return the project with the system of the ref or the config. None if neither is given."""
    if ref is not None:
        ref = fetchable_ref(context.config.absolute().parent, ref)
        checkout = baselines.from_ref(project, context.config, ref, context.settings)
        return checkouts.enter_context(checkout)
    return None if config is None else baselines.from_config(project, config, context.settings)


def require_other_system(
    candidate: Project, ours: Provenance, baseline: Project, ref: str, *, strict: bool
) -> None:
    """Refuse a fallback that is the candidate. With `strict`, also one on the same server."""
    theirs = baseline.provenance
    if theirs and theirs.commit == ours.commit and not ours.dirty:
        raise ref_error(f"{ref} is the candidate's own commit")
    is_server = baseline.config.system.kind.source is AnswerSource.SERVER
    if strict and is_server and baselines.may_share_a_server(candidate, baseline):
        raise ref_error(f"{ref} calls the same URL, so one server would answer for both")


def lacks_most_cases(stored: StoredRun, project: Project) -> bool:
    """Whether fewer than half of a suite's cases would pair with those that a run took."""
    run, suite, pair_key = stored.run, project.suite, pair_key_under(project.config)
    n_pairs = n_cases_required(run, run.stopping)
    if run.suite_digest != suite.digest:
        observed = observe(stored)
        theirs = {*observed.case_keys, *(observed.pair_keys or ())}
        shared = (case.key in theirs or pair_key(case) in theirs for case in suite)
        n_pairs = min(n_pairs, sum(shared))
    return 2 * n_pairs < len(suite)
