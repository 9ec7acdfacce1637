"""The runs that are no evidence for a release, and the experiment that `diagnose` runs."""

from dataclasses import dataclass

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.base import PreparedEvaluator
from oloproof_runner.run_record import Run, SystemRecord
from oloproof_runner.store import Store
from oloproof_runner.store.queries.runs import last_whole_run
from oloproof_runner.systems.intervention import Intervention


def refuse_as_evidence(run: Run, store: Store | None = None) -> None:
    """Raise ConfigError for a shard, a part of the suite, or a run of `diagnose`.

    With the run's store, the error names a run to use instead.
    """
    refuse_shard(run)
    refuse_subset(run, store)
    if run.diagnoses:
        message = f"{run.id} was made by `diagnose`, and cannot be used as evidence for a release"
        advice = f"Name a run of the whole suite, such as {run.diagnoses}."
        raise ConfigError(Problem(message, suggestion=advice))


def refuse_subset(run: Run, store: Store | None = None) -> None:
    if run.imported and (how := run.imported.selection):
        message = f"these results are a part of a suite, since {how.rstrip('.')}"
        advice = "Selected cases are no evidence for a release. Run the tool on the whole suite."
        raise ConfigError(Problem(message, key=run.system.name, suggestion=advice))
    if run.subset:
        message = (
            f"{run.id} is a part of the suite ({run.n_cases:,} of {run.subset.n_suite_cases:,} "
            "cases), and selected cases are no evidence for a release"
        )
        advice = "To run the whole suite: oloproof gate"
        if whole := store and last_whole_run(store, run.project):
            advice = f"The last whole run is {whole.id}. To make a new one: oloproof gate"
        raise ConfigError(Problem(message, suggestion=advice))


def refuse_shard(run: Run) -> None:
    if run.shard:
        message = f"{run.id} is shard {run.shard}, and a shard alone is no evidence for a release"
        advice = "Push every shard to one address, then run: oloproof gate --merge ADDRESS"
        raise ConfigError(Problem(message, suggestion=advice))


def changed_since_error(parent: Run, what: str) -> ConfigError:
    advice = "Run the suite again, and diagnose that run."
    return ConfigError(Problem(f"{what} changed since {parent.id}", suggestion=advice))


@dataclass(frozen=True, slots=True)
class Experiment:
    parent: Run
    criterion: str
    intervention: Intervention | None
    """None for the control."""

    def evaluators(
        self, system: SystemRecord, prepared: list[PreparedEvaluator]
    ) -> list[PreparedEvaluator]:
        """Return only the criterion's evaluator. Raise ConfigError if it or the system changed.

        Otherwise a case that now passes could not be attributed to the intervention.
        """
        was = self.parent.system
        if (system.version, system.declaration) != (was.version, was.declaration):
            raise changed_since_error(self.parent, "the system's settings have")
        [version] = (e.version for e in self.parent.evaluators if e.criterion == self.criterion)
        same = [
            one
            for one in prepared
            if (one.evaluator.criterion, one.version) == (self.criterion, version)
        ]
        if not same:
            raise changed_since_error(self.parent, f"the evaluator of {self.criterion!r} has")
        return same
