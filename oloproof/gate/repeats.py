"""Makes the repeats that a policy's regressions rules ask for, round by round.

The gatekeeper says what to call, so a stored run is decided again from the same repeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from oloproof.decisions.decide import build_request
from oloproof.decisions.findings import pair_findings, share_a_server
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.notes import Note
from oloproof.gate.context import import_statistics
from oloproof_gatekeeper.observations import Observations, RepeatedCall
from oloproof_gatekeeper.policy import RegressionsRule, ReleasePolicy, rules_to_repeat
from oloproof_gatekeeper.results import AssessmentRequest, Decision, Side
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.engine.interface import Listener, RepeatOwner, RepeatRequest, Session
from oloproof_runner.errors import HarnessError
from oloproof_runner.records import Repeat
from oloproof_runner.run_record import Run
from oloproof_runner.store.observations import repeated_call

Observed = Sequence[tuple[Run, Observations]]
# A system that errors on one call in five loses this many in a row once in 3,000 times.
_CALLS_TO_SHOW_AN_OUTAGE = 5


class Repeater(Protocol):
    """Calls a system again, as `Session.repeat` does."""

    async def repeat(
        self, request: RepeatRequest, candidate: RepeatOwner
    ) -> list[Repeat] | None: ...


class Fallback(Repeater, Protocol):
    """Calls the system of a stored baseline. It is to load nothing before its first repeat."""

    notes: list[Note]
    """What the report is to say about it, such as why it could not be called."""

    async def aclose(self) -> None: ...


@dataclass
class RepeatLoop:
    """The repeats of one candidate against one baseline, over all the looks of their run."""

    decider: LocalDecider
    policy: ReleasePolicy
    sessions: Sequence[Session]
    """The candidate's, then the baseline's if it runs."""
    baseline: Repeater | None
    listener: Listener
    is_shard: bool = False
    shared_baseline: str | None = None
    n_made: int = 0
    _uncallable: list[Side] = field(default_factory=list)
    _errored: set[int] = field(default_factory=set)
    """The positions at which the candidate errored in its run."""
    _next_replicate: dict[tuple[str | None, int], int] = field(default_factory=dict)

    async def run(self, observed: Observed, rules: Sequence[RegressionsRule]) -> bool:
        """Repeat suspects until no call could decide a rule. Return whether the runs may go on.

        `observed` holds the candidate, then the baseline.
        """
        (ours, whole), (theirs, _) = observed
        if self.baseline is None and "baseline" not in self._uncallable:
            self._uncallable.append("baseline")
        request = self._request(observed, rules)
        decisions = self._decide(request, rules)
        if not _has_calls(decisions) or self._may_be_one_system(ours, theirs):
            return True
        # A gatekeeper service leaves the statistics unloaded until here.
        import_statistics()
        from oloproof_gatekeeper.rules.regressions.schedule import next_calls

        if request.candidate.repeats and not self._next_replicate:
            self._continue_numbers(ours)
        self._errored = {slot // whole.replicates for slot in whole.errored_calls}
        first_replicate = max(ours.replicates, theirs.replicates)
        # Every rule reads every repeat, and one that was not judged for it would count as an error.
        metrics = {rule.metric for rule in rules_to_repeat(self.policy)}
        specs = [spec for spec in whole.metrics if spec.id in metrics]
        criteria = sorted({key for spec in specs for key in spec.series})
        counts_errors = any(spec.on_execution_error == "fail" for spec in specs)
        while _has_calls(decisions):
            self.listener.repeating(_count_open(decisions))
            asked = next_calls(decisions)
            of_baseline = [pair.position for pair in asked.baseline]
            made = await self._call(asked.candidate, criteria, None, ours.replicates)
            if counts_errors and any(one.errored for one in made):
                await self._require_no_outage(whole, decisions, criteria)
            made += await self._call(of_baseline, criteria, theirs.id, first_replicate)
            if not self._is_running:
                return False
            repeats = [*request.candidate.repeats, *made]
            candidate = request.candidate.model_copy(update={"repeats": repeats})
            request = request.model_copy(update={"candidate": candidate})
            decisions = self._decide(request, rules)
        return True

    @property
    def _is_running(self) -> bool:
        return all(one.run.status == RunStatus.RUNNING for one in self.sessions)

    def _request(self, observed: Observed, rules: Sequence[RegressionsRule]) -> AssessmentRequest:
        """Return a request for those rules alone, so that a round measures nothing else."""
        policy, ids = self.policy, {rule.id for rule in rules}
        # The size of its family sets a rule's error rate.
        families = [one for one in policy.families if ids.intersection(one.rules)]
        ids.update(*(one.rules for one in families))
        kept = [rule for rule in policy.rules if rule.id in ids]
        request = build_request(observed, policy, "comparison", self.decider.labels)
        assert request.baseline is not None
        metrics, scopes = {rule.metric for rule in kept}, {rule.scope for rule in kept}
        return AssessmentRequest.model_construct(
            candidate=_narrowed(request.candidate, metrics, scopes),
            baseline=_narrowed(request.baseline, metrics, scopes),
            policy=policy.model_copy(update={"rules": kept, "families": families}),
            rules="comparison",
            advise=False,
            is_shard=self.is_shard,
        )

    def _decide(
        self, request: AssessmentRequest, rules: Sequence[RegressionsRule]
    ) -> list[Decision]:
        request = request.model_copy(update={"uncallable": self._uncallable})
        verdict = self.decider.gatekeeper(request).verdict
        assert verdict is not None
        return [one for one in verdict.decisions if one.rule in rules]

    def _may_be_one_system(self, ours: Run, theirs: Run) -> bool:
        """Whether the comparison will be withheld, whatever the repeats show."""
        store = self.decider.store
        stored = {one.run.id: one for one in store.runs_among([ours.id, theirs.id])}
        if ours.id in stored and theirs.id in stored:
            return any(pair_findings(stored[ours.id], stored[theirs.id], self.policy))
        # A runner service holds the calls until its runs end.
        return share_a_server(store, ours, theirs)

    def _continue_numbers(self, candidate: Run) -> None:
        """Number the calls after those that the run took over. An interruption leaves gaps."""
        for stored in self.decider.store.runs_among([candidate.id]):
            for one in stored.repeats():
                self._next_replicate[one.baseline, one.position] = one.replicate + 1

    async def _call(
        self, positions: Sequence[int], criteria: list[str], baseline: str | None, first: int
    ) -> list[RepeatedCall]:
        """Call the candidate, or else that baseline. A case's first repeat is replicate `first`."""
        candidate = self.sessions[0]
        system = self.baseline if baseline else candidate
        if not (positions and system and self._is_running):
            return []
        calls = []
        for position in positions:
            replicate = self._next_replicate.get((baseline, position), first)
            self._next_replicate[baseline, position] = replicate + 1
            calls.append((position, replicate))
        request = RepeatRequest(
            calls=calls,
            criteria=criteria,
            baseline=baseline,
            shared_baseline=baseline and self.shared_baseline,
            errored_before=set() if baseline else self._errored.intersection(positions),
        )
        made = await system.repeat(request, candidate) or []
        if not made:
            self._uncallable.append("baseline" if baseline else "candidate")
        self.n_made += len(made)
        return [
            repeated_call(
                candidate.run, r.position, r.baseline, r.status, r.error_kind, r.judgments_json
            )
            for r in sorted(made, key=lambda one: one.replicate)
        ]

    async def _require_no_outage(
        self, candidate: Observations, decisions: list[Decision], criteria: list[str]
    ) -> None:
        """Raise if the candidate also errors on cases that it answered before.

        Its errors count as failures, so an outage would otherwise confirm any suspect.
        """
        skipped = {s.position for d in decisions if d.regressions for s in d.regressions.suspects}
        skipped |= self._errored
        answered = (
            position
            for position in range(len(candidate.case_keys))
            if position not in skipped and _has_result(candidate, position)
        )
        others = list(islice(answered, _CALLS_TO_SHOW_AN_OUTAGE))
        if not others:
            return
        for position in islice(others * _CALLS_TO_SHOW_AN_OUTAGE, _CALLS_TO_SHOW_AN_OUTAGE):
            made = await self._call([position], criteria, None, candidate.replicates)
            if not (made and made[0].errored):
                return
        raise HarnessError(
            "the candidate stopped answering during the repeats: it now errors on cases that it "
            "answered in this run\n    Run the gate again once it is back."
        )


def _narrowed(observed: Observations, metrics: set[str], scopes: set[str]) -> Observations:
    specs = [spec for spec in observed.metrics if spec.id in metrics]
    # Whether a case can be placed in a slice depends on the other slices of that name.
    names = {scope.partition("=")[0] for scope in scopes}
    return observed.model_copy(
        update={
            "metrics": specs,
            "series": {key: observed.series[key] for spec in specs for key in spec.series},
            "slices": {s: at for s, at in observed.slices.items() if s.partition("=")[0] in names},
        }
    )


def _has_calls(decisions: Sequence[Decision]) -> bool:
    asked = (one.regressions.next_calls for one in decisions if one.regressions)
    return any(one.candidate or one.baseline for one in asked)


def _count_open(decisions: Sequence[Decision]) -> int:
    suspects = (s for one in decisions if one.regressions for s in one.regressions.suspects)
    return len({one.position for one in suspects if one.reason.needs_calls})


def _has_result(candidate: Observations, position: int) -> bool:
    slot = position * candidate.replicates
    return any(series.values[slot] is not None for series in candidate.series.values())
