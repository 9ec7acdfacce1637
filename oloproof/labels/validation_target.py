"""The validation file that `evaluators validate` and `retire` write when given `--out`."""

import os
from dataclasses import dataclass
from pathlib import Path

from oloproof.labels import validation_files
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import ValidationEvidence
from oloproof.labels.validation import EvaluatorVersion
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store


@dataclass(frozen=True)
class ValidationTarget:
    path: Path | None
    """None if the result is kept only in the store."""
    config: Path
    settings: Settings

    @property
    def is_listed(self) -> bool:
        """Whether the config's `validations:` names the file."""
        return self.path is not None and os.path.realpath(self.path) in self._listed_files()

    def label_store(self, store: Store) -> LabelStore:
        """Open the labels with the config's validation files, and with this one if it exists."""
        paths = self._listed_files()
        if self.path is not None:
            paths.pop(os.path.realpath(self.path), None)
            if self.path.exists():
                paths[os.path.realpath(self.path)] = self.path
        return LabelStore(store, validation_files.read_all(paths.values(), self.settings))

    def existing(self, judge: EvaluatorVersion) -> ValidationEvidence | None:
        """Return the file's current evidence. Raise ConfigError if it is for another criterion."""
        if self.path is None or not self.path.exists():
            return None
        evidence = validation_files.read_evidence(self.path, self.settings)
        if evidence.criterion != judge.evaluator.criterion:
            hint = "Give each judge a file of its own."
            message = f"holds the evidence of {evidence.criterion!r}"
            raise ConfigError(Problem(message, str(self.path), suggestion=hint))
        return evidence

    def write(self, labels: LabelStore, evidence: ValidationEvidence, trust: Trust) -> None:
        assert self.path is not None
        validation_files.write_evidence(self.path, labels.redacted(evidence), trust)

    def _listed_files(self) -> dict[str, Path]:
        listed = validation_files.listed_in(self.config, self.settings)
        return {os.path.realpath(path): path for path in listed}
