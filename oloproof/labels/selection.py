"""Selects the outputs of a run to label: a random sample, named cases, or the failures."""

from collections.abc import Iterator
from dataclasses import dataclass

from oloproof.labels.judge_status import first_verdicts
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import LabelTask, Purpose
from oloproof.labels.sampler import Sampler, shuffled
from oloproof.labels.view import LabellerView, Output, evaluator_of, views_of
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class LabelSelection:
    sample: int | None = None
    seed: int | None = None
    cases: list[str] | None = None
    failures: bool = False

    def __post_init__(self) -> None:
        if (self.sample is not None) + (self.cases is not None) + self.failures != 1:
            raise ConfigError("give exactly one of --sample N, --cases a,b and --failures")
        if self.seed is not None and self.sample is None:
            raise ConfigError("--seed needs --sample N")
        if self.sample is not None and self.sample < 1:
            raise ConfigError("a sample has at least one case")

    @property
    def purpose(self) -> Purpose:
        """A measurement is blind: the labeller does not see the judge's verdict."""
        return "review" if self.sample is None else "measurement"

    @property
    def is_random(self) -> bool:
        return self.sample is not None and self.seed is None


class OutputSelector:
    def __init__(self, label_store: LabelStore, stored: StoredRun, criterion: str) -> None:
        self.label_store, self.stored = label_store, stored
        self.evaluator = evaluator = evaluator_of(stored.run, criterion)
        self._outputs = [one.output for one in views_of(stored, evaluator)]
        self._judged = [one for one in self._outputs if one.verdict is not None]
        task = LabelTask(stored.run.project, criterion)
        draws = label_store.draws_on(task, evaluator.version)
        self._sampler = Sampler(stored.run, evaluator, self._outputs, draws)
        self._labelled = first_verdicts(label_store.labels(evaluator.version, [task]))
        # An imported label must not affect the draw, so only drawn outputs count as done.
        drawn = {pair.output for draw in draws for pair in draw.slots.values()}
        self._done = drawn & self._labelled.keys()

    def left(self) -> list[Output]:
        """Return the outputs that a sample could still draw, one for each case."""
        return [one for one in shuffled(self._judged, self.seed) if one.digest not in self._done]

    def to_label(self, outputs: list[Output], selection: LabelSelection) -> list[Output]:
        """Return the outputs to label. A random sample omits those with an imported label."""
        return [
            one for one in outputs if not selection.is_random or one.digest not in self._labelled
        ]

    @property
    def seed(self) -> int:
        return self._sampler.seed

    def pick(self, selection: LabelSelection) -> list[Output]:
        """Return the selected outputs. A random sample is stored, and starts with skipped cases."""
        if selection.cases is not None:
            return self._named(selection.cases)
        if selection.sample is None:
            return [one for one in self._outputs if one.failed]
        run = self.stored.run
        if not self._judged:
            raise ConfigError(f"{self.evaluator.criterion} gave no verdict in {run.id}")
        if selection.seed is not None:
            return shuffled(self._judged, selection.seed)[: selection.sample]
        # A sample of selected cases is no random sample of the suite.
        refuse_as_evidence(run, self.label_store.store)
        if run.completeness != Completeness.COMPLETE:
            raise ConfigError(
                f"{run.id} is partial, so a sample of it is not a random sample of the suite\n"
                "    Run the whole suite again: oloproof run"
            )
        draw, outputs = self._sampler.draw(selection.sample, self._done)
        self.label_store.add_draw(draw)
        self._done.update(one.digest for one in outputs)
        return outputs

    def show(self, outputs: list[Output]) -> Iterator[LabellerView]:
        slots = {one.slot for one in outputs}
        positions = dict.fromkeys(one.slot // self.stored.run.replicates for one in outputs)
        views = views_of(self.stored, self.evaluator, positions)
        return (view for view in views if view.output.slot in slots)

    def _named(self, names: list[str]) -> list[Output]:
        wanted = set(names)
        found = [one for one in self._outputs if one.scenario_id in wanted]
        if absent := sorted(wanted - {one.scenario_id for one in found}):
            listed = ", ".join(map(repr, absent))
            raise ConfigError(f"{self.stored.run.id} has no output for {listed}")
        return found
