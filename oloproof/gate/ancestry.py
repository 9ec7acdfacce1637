"""Where a candidate stands in git: its commit, any pull request's base, and the commits before."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oloproof.gate.branches import pull_request_base
from oloproof.gate.git import run_git
from oloproof.gate.merge_base import merge_base, parents
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Provenance

_FIRST_PARENT = {"HEAD^", "HEAD^1", "HEAD~", "HEAD~1"}
_FIRST_DEPTH, _PAGE = 50, 1000
_FETCH_ADVICE = "With actions/checkout, set fetch-depth: 0. On GitLab, set GIT_DEPTH: 0."
_NAME_THE_BASE = "Name its base branch, as in: --base-ref origin/main"


class AncestryError(ConfigError):
    """Git cannot say which commits come before the candidate. The message is a clause."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(Problem(message, key="--baseline", suggestion=advice))


@dataclass(frozen=True)
class GitPosition:
    folder: Path
    commit: str
    provenance: Provenance
    given_base: str | None = None
    """The merge base of `--base-ref`."""

    @cached_property
    def base(self) -> str | None:
        """The merge base of a pull request, and None outside one. Raises AncestryError."""
        base = self.given_base
        if base is None and self.provenance.pull_request is not None:
            base = self._base_in_ci()
        return None if base == self.commit else base

    def _base_in_ci(self) -> str:
        merged = parents(self.folder, self.commit)
        if self.provenance.head_commit in merged[1:]:
            return merged[0]
        # Its own ancestors will not do, since they may hold the regression already.
        ref = pull_request_base(self.folder)
        if ref is None or run_git(self.folder, "rev-parse", "HEAD") != self.commit:
            raise AncestryError("the base of this pull request is not known", _NAME_THE_BASE)
        try:
            return merge_base(self.folder, ref)
        except ConfigError as error:
            message = f"the merge base was not found: {error.problems[0].message}"
            raise AncestryError(message, _FETCH_ADVICE) from error

    def ancestors(self) -> Iterator[str]:
        """Yield the commits that may give the baseline, nearest first, and never its own.

        All first parents come before any other, since the other parent of a merge is the very
        change that it brought in. A shallow clone is deepened only as far as the caller reads.
        """
        start, seen = self.base or self.commit, {self.commit}
        for walk in (self._first_parents, self._all_parents):
            for commit in walk(start):
                if commit not in seen:
                    seen.add(commit)
                    yield commit

    def _first_parents(self, start: str) -> Iterator[str]:
        commit: str | None = start
        child, depth = self.commit, _FIRST_DEPTH
        while commit:
            yield commit
            if not _has_commit(self.folder, commit):
                self._fetch(f"--deepen={depth}", child)
                depth *= 4
            listed = run_git(self.folder, "rev-list", "--first-parent", f"-{_PAGE}", commit, "--")
            yield from (chain := listed.split())
            child = chain[-1]
            commit = next(iter(parents(self.folder, child)), None)

    def _all_parents(self, start: str) -> list[str]:
        if run_git(self.folder, "rev-parse", "--is-shallow-repository") == "true":
            self._fetch("--unshallow", start)
        return run_git(self.folder, "rev-list", "--date-order", start, "--").split()

    def _fetch(self, depth: str, commit: str) -> None:
        try:
            run_git(self.folder, "fetch", "--quiet", "--no-tags", depth, "origin", commit)
        except ConfigError as error:
            message = f"this shallow clone lacks earlier commits, and fetching failed ({error})"
            raise AncestryError(message, _FETCH_ADVICE) from error


def git_position(
    folder: Path, provenance: Provenance | None, base: str | None
) -> GitPosition | None:
    """Return where a run stands, or None if git does not have its commit."""
    if provenance and provenance.commit and _has_commit(folder, provenance.commit):
        return GitPosition(folder, provenance.commit, provenance, base)
    return None


def fetchable_ref(folder: Path, ref: str) -> str:
    """Return the ref, with HEAD's parent as its id: a clone of depth 1 can fetch only that."""
    if ref in _FIRST_PARENT:
        with suppress(ConfigError):
            return next(iter(parents(folder, "HEAD")), ref)
    return ref


def _has_commit(folder: Path, commit: str) -> bool:
    # A stored run may come from a bundle, so its commit is given as input and never as an option.
    with suppress(ConfigError):
        found = run_git(folder, "cat-file", "--batch-check", stdin=f"{commit}\n")
        return found.split()[:2] == [commit, "commit"]
    return False
