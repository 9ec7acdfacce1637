"""Prepares a pull request's reviews for one project's gate, with the base's `signoff:`."""

import sys
from contextlib import suppress
from pathlib import Path

from oloproof.decisions.reviews import Reviews, read_reviews_file
from oloproof.gate.base_files import find_base_files
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.context import ProjectContext
from oloproof.gate.git import find_commit, find_root, run_git
from oloproof.gate.merge_base import parents
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.importers.config import DEFAULT_PROJECT
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import SignoffPolicy
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError
from oloproof_runner.values import jsontext

_OPTION = "--reviews"


def load_reviews(
    path: Path, context: ProjectContext, choice: PolicyChoice, source: BaselineSource
) -> Reviews:
    """Read the Action's file. Do so before the system runs, since its code could rewrite it."""
    reviews = read_reviews_file(path)
    default = "" if choice.needs_config else DEFAULT_PROJECT
    project = str(read_keys(context.config, context.settings).get("project", default))
    signoff = choice.base_signoff
    if signoff is None or (reviews.base_commit and _is_unmerged(context, reviews)):
        signoff = _base_signoff(context, choice, reviews.base_commit)
    reviews = reviews.for_project(project, _project_names(context) - {project})
    job = _job_key(reviews.job, choice, source)
    return reviews.model_copy(update={"signoff": signoff, "job": job})


def _job_key(name: str, choice: PolicyChoice, source: BaselineSource) -> str:
    """Return a digest of the job's name, its base and its baseline options."""
    baseline = [source.stored, source.ref, str(source.config), source.max_age]
    return jsontext.short_key(ascii([name, choice.base_commit, baseline]))


def _is_unmerged(context: ProjectContext, reviews: Reviews) -> bool:
    """Whether the branch itself is checked out. Its author then chose the merge base."""
    with suppress(ConfigError):
        return run_git(context.config.absolute().parent, "rev-parse", "HEAD") == reviews.head_commit
    return False


def _base_signoff(
    context: ProjectContext, choice: PolicyChoice, ref: str | None
) -> SignoffPolicy | None:
    """Return the `signoff:` from before the change. Even once merged, its own never applies."""
    if ref is None:
        return None
    folder = context.config.absolute().parent
    try:
        if ref.endswith("^"):
            # A clone of depth 1 can fetch a parent only by its id.
            ref = next(iter(parents(folder, ref[:-1])), ref)
        commit = find_commit(folder, ref, _OPTION)
        policy = context.policy_path(choice.path)
        files = find_base_files(
            commit, context.config, policy, context.settings, choice.needs_config
        )
    except ConfigError as error:
        Screen(sys.stderr).lines(f"No review counts, since the base's policy is unknown: {error}")
        return None
    return files.signoff if files else SignoffPolicy()


def _project_names(context: ProjectContext) -> set[str]:
    """Return the names of the repository's projects, whose rules may have the same ids."""
    with suppress(ConfigError):
        root = find_root(context.config.absolute().parent, _OPTION)
        search = ("grep", "-z", "-l", "-E", "^evaluators *:", "--", "*.yaml", "*.yml")
        names = filter(None, run_git(root, *search).split("\0"))
        configs = (read_keys(root / name, context.settings) for name in names)
        return {str(keys["project"]) for keys in configs if "project" in keys}
    return set()
