"""What `verify` was asked to prove of a bundle: its commit, policy, key and project."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from oloproof.bundles.format import Gate, RunDocument
from oloproof.bundles.public_keys import PATTERN
from oloproof.bundles.reader import read_start
from oloproof.decisions.result import policy_digest
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.policy import load_policy
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings

_LARGEST_KEY_FILE = 4096


@dataclass(frozen=True)
class Expectations:
    """What is None is not checked."""

    commit: str | None = None
    """A commit's id, or the start of it."""
    policy: ReleasePolicy | None = None
    key: str | None = None
    project: str | None = None

    @classmethod
    def from_options(
        cls,
        commit: str | None,
        policy: Path | None,
        key: str | None,
        project: str | None,
        settings: Settings,
    ) -> Self:
        """Read the options. An empty one is refused: a script's unset variable must not pass."""
        if commit is not None and not re.fullmatch("[0-9a-fA-F]{7,64}", commit):
            message = "must be a commit's id, or at least its first 7 digits"
            advice = "For that of a branch or a tag: git rev-parse 'NAME^{commit}'"
            raise ConfigError(Problem(message, key="--commit", suggestion=advice))
        return cls(
            commit and commit.lower(),
            None if policy is None else load_policy(policy, settings),
            None if key is None else _public_key(key),
            project,
        )

    def is_the_commit(self, commit: str | None) -> bool:
        return bool(commit and self.commit and commit.startswith(self.commit))

    def unmet(self, document: RunDocument, signer: str | None) -> list[str]:
        """Return a sentence for each expectation that a bundle does not meet."""
        run, found = document.run, []
        if self.project not in (None, run.project):
            found.append(f"It is of the project {run.project!r}, not {self.project!r}.")
        if self.commit is not None:
            found += self._commit_problems(run)
        if self.policy is not None:
            found += _policy_problems(document.gate, self.policy)
        if self.key not in (None, signer):
            found.append(
                f"It is signed by another key, {signer}." if signer else "It is not signed."
            )
        return found

    def _commit_problems(self, run: Run) -> Iterator[str]:
        provenance = run.provenance
        if run.rescores or run.has_selected_cases or (provenance and provenance.role):
            yield "Its run is a baseline, a diagnosis or a run on other terms, not a commit's own."
        elif provenance is None or provenance.commit is None:
            yield "Its run records no commit."
        elif self.is_the_commit(provenance.commit):
            if provenance.dirty:
                yield "Its run is dirty: a file that it used was changed or not committed."
            elif provenance.dirty is None:
                yield "Its run was made without git, so its files may have been changed."
        elif self.is_the_commit(provenance.head_commit):
            yield f"Its run is of {provenance.commit}, a pull request's merge of that commit."
        else:
            yield f"Its run is of another commit, {provenance.commit}."
        if run.shard:
            yield f"Its run is only shard {run.shard} of the suite."
        elif run.completeness != Completeness.COMPLETE:
            yield "Its run is partial."


def _policy_problems(gate: Gate, policy: ReleasePolicy) -> Iterator[str]:
    if gate.policy is None or gate.verdict is None or gate.cut_short:
        yield "No policy decided it."
    elif policy_digest(gate.policy) != policy_digest(policy):
        yield "Another policy decided it. That policy is in its run.json, under gate.policy."
    elif left := gate.verdict.rules_left:
        yield f"It leaves rules of the policy undecided: {', '.join(left)}."


def _public_key(given: str) -> str:
    """Return the key that is given as text or in a file. No error quotes it: it may be private."""
    if re.fullmatch(PATTERN, given.strip()):
        return given.strip()
    with suppress(OSError, ValueError):
        text = read_start(Path(given).resolve(), _LARGEST_KEY_FILE).decode("utf-8-sig").strip()
        if re.fullmatch(PATTERN, text):
            return text
    message = "must be a public key, `ed25519:` and 64 digits, or a file that holds one"
    advice = "`oloproof runner keygen` printed it when it wrote the private key."
    raise ConfigError(Problem(message, key="--key", suggestion=advice))
