"""Summaries of earlier runs, from which a gate chooses its baseline and finds earlier failures.

A bucket, a folder and the workspace all give them in this form, so that each choice is made once.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol, Self

from oloproof.decisions.base_terms import BaseTerms
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import GLOBAL, ReleasePolicy, Rule, needs_baseline
from oloproof_gatekeeper.results import Decision, MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import DecisionState, Reason, ReleaseAction
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.values import jsontext

# A metric that lost more than this share of its cases to errors was emptied by an outage.
MAX_LOST_SHARE = 0.2


def rule_key(rule: Rule, candidate: Run, baseline: Run | None) -> str:
    """Return a digest of what a rule asks. For a comparison, that includes the baseline."""
    unasked = {"id", "block_on", "warn_on"}
    asked: list[object] = [rule.model_dump(mode="json", exclude=unasked, exclude_defaults=True)]
    if needs_baseline(rule) and baseline:
        # One commit is the same baseline whether it was stored, scored again or run again.
        commit = commit_of(baseline)
        asked.append(baseline.system.identity if commit in (None, commit_of(candidate)) else commit)
    return jsontext.short_key(jsontext.dumps(asked))


def base_rule_key(terms: BaseTerms, rule_id: str) -> str:
    """Return the key of a rule on a base's terms. It holds the id, since no other run lists it."""
    return f"{terms.commit}:{rule_id}"


def commit_of(run: Run) -> str | None:
    return run.provenance.commit if run.provenance else None


def compared_metrics(policy: ReleasePolicy | None) -> list[str]:
    """Return the metrics that a policy's comparison rules read."""
    rules = policy.rules if policy else ()
    return list(dict.fromkeys(one.metric for one in rules if needs_baseline(one)))


def measure_of(run: Run, metric: str) -> tuple[MetricSpec, dict[str, str]] | None:
    """Return how a run measured a metric: its definition, and its evaluators' versions."""
    spec = next((one for one in run.metrics if one.id == metric), None)
    if spec is None:
        return None
    return spec, {e.criterion: e.version for e in run.evaluators if e.criterion in spec.series}


class Blocks(Model):
    """The rules that blocked a run in any of its gates, each as its `rule_key`."""

    failed: list[str] = []
    withheld: list[str] = []
    """Those whose decision may hide a FAIL."""
    undecided: list[str] = []
    """Comparisons that had a baseline, and neither passed nor failed."""
    signed_off: list[str] = []

    @classmethod
    def of(
        cls, verdict: Verdict | None, candidate: Run, baseline: Run | None, *, signed_off: bool
    ) -> Self:
        """Return the blocks of one gate. `signed_off` says whether approvals lifted them."""
        found: dict[str, list[str]] = {name: [] for name in cls.model_fields}
        for decision in verdict.decisions if verdict else ():
            if decision.release_action == ReleaseAction.BLOCK and (kind := _kind(decision)):
                key = rule_key(decision.rule, candidate, baseline)
                found[kind].append(key)
                found["signed_off"] += [key] * signed_off
        return cls(**found)

    @classmethod
    def of_base(cls, terms: BaseTerms | None, *, signed_off: bool) -> Self:
        """Return the rules that a run failed on its base's terms."""
        keys = [
            base_rule_key(terms, one.rule_id)
            for one in (terms.blocking if terms else ())
            if terms and one.state == DecisionState.FAIL
            if not (isinstance(one.evidence, MetricResult) and emptied_metrics([one.evidence]))
        ]
        return cls(failed=keys, signed_off=keys if signed_off else [])

    @classmethod
    def union(cls, gates: Iterable["Blocks"]) -> Self:
        """Combine a run's gates. A block stays, even if an easier policy then passed the run."""
        listed = list(gates)
        return cls(
            **{
                name: sorted({key for one in listed for key in getattr(one, name)})
                for name in cls.model_fields
            }
        )

    def unapproved(self, keys: Iterable[str]) -> set[str]:
        return set(keys).difference(self.signed_off)


def _kind(decision: Decision) -> str | None:
    if decision.state == DecisionState.FAIL:
        return "failed"
    # A comparison of a server with itself says no more about the run than a missing baseline.
    if decision.withheld and Reason.BASELINE_NOT_DISTINCT not in decision.reasons:
        return "withheld"
    if needs_baseline(decision.rule) and decision.evidence is not None:
        return "undecided"
    return None


def lost_shares(metrics: Iterable[MetricResult]) -> dict[str, float]:
    """Return the share of its cases that each metric lost to errors, if it lost any."""
    return {
        one.metric: n_lost / max(one.n_eligible - one.n_not_run, n_lost)
        for one in metrics
        if one.scope == GLOBAL
        and (n_lost := one.n_missing - one.n_not_run + one.n_errors_as_failures) > 0
    }


def emptied_metrics(metrics: Iterable[MetricResult]) -> list[str]:
    """Return the metrics that an outage of the system or of a judge has emptied."""
    return [metric for metric, share in lost_shares(metrics).items() if share > MAX_LOST_SHARE]


class RunSummary(Model):
    """What is known of an earlier run without its cases."""

    run: Run
    address: str
    """What `--baseline` takes to name exactly this run."""
    blocks: Blocks = Blocks()
    emptied: list[str] = []
    """The result of `emptied_metrics`."""
    lost: dict[str, float] = {}
    """The result of `lost_shares`."""
    may_be_rescored: bool = True
    """False in a workspace that would not accept a run made from this one's outputs."""


class HistoryEntry(Model):
    """A run as a listing shows it. Its commit and tree are None if the listing lacks them."""

    run_id: str
    commit: str | None = None
    tree: str | None = None


class RunHistory(Protocol):
    """One project's runs under a prefix, or in the workspace.

    A method raises ConfigError if it is refused, and HarnessError if it gets no answer.
    """

    @property
    def address(self) -> str: ...

    def entries(self) -> Sequence[HistoryEntry]:
        """List the runs, newest first, without reading each of them."""

    def summary(self, run_id: str) -> RunSummary | None:
        """Summarize a listed run. None if it is gone, or turns out to be another project's."""

    def fetch(self, run_id: str, store: Store) -> StoredRun:
        """Import a summarized run into the store."""
