"""Digests of a run's records, and the other facts that the workspace needs, from one pass."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from operator import itemgetter

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.early_stopping import shuffled_order
from oloproof_runner.privacy.redaction import GroupNumbers, content_fields, redact
from oloproof_runner.records import CallStatus, CaseRecord, Execution, Judgment, Record, Repeat
from oloproof_runner.repeats import RepeatResult, results_in
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext

_SIGNED_FIELDS = {
    kind: [f.name for f in fields(kind) if f.name not in {*content_fields(kind), "pair_key"}]
    for kind in (CaseRecord, Execution, Judgment, Repeat)
}


class Digests(Model):
    records: str
    """Covers every field that is not content, so it is the same under any `egress:`."""
    row_slices: str
    """Covers the slices that each row is in. They affect decisions too, but they are content."""
    call_slices: str
    pair_keys: str = ""
    """Separate from `records`, because a redacted copy of a format 1 run has no pair keys."""


class RunFacts(Model):
    digests: Digests
    suite: str
    """A digest of the cases' keys and clusters that does not depend on their order."""
    clustered: bool
    n_reused: int
    n_unfinished: int
    """The number of planned cases that lack a call or a judgment."""
    model_backed: list[str]
    """The criteria that have a judgment with a model name, a token count or a cost."""


def in_bundle_order(stored: StoredRun) -> Iterator[Record]:
    """Yield each case, then each of its calls with its judgments. The repeats come last."""
    for result in stored.results():
        if result.replicate == 0:
            yield result.case
        if result.execution:
            yield result.execution
        yield from (result.judgments[criterion] for criterion in sorted(result.judgments))
    yield from stored.repeats()


class RepeatsDigest:
    """The digest of a run's repeats, in order and without their content."""

    def __init__(self) -> None:
        self._hash, self._is_empty = hashlib.sha256(), True

    def add(self, repeat: Repeat) -> None:
        self._hash.update(_signed_text(repeat).encode())
        self._is_empty = False

    @property
    def value(self) -> str | None:
        return None if self._is_empty else self._hash.hexdigest()


def collect_facts(run: Run, records: Iterable[Record]) -> RunFacts:
    """Return the facts of a run. `records` must be in the order of `in_bundle_order`."""
    all_records, row_slices, call_slices, pair_keys = (hashlib.sha256() for _ in range(4))
    # A push narrows `egress` to what the project lists by then.
    narrowed = {"egress", "egress_map"}
    described = redact(run, ()).model_dump(mode="json", exclude=narrowed, exclude_none=True)
    all_records.update(jsontext.digest(described).encode())
    keys: list[str] = []
    clusters: list[str | None] = []
    # Records still expected for each case: one per call, and one judgment per evaluator for each
    # answered call.
    pending: list[int] = []
    model_backed, n_reused, answered = set[str](), 0, None
    # What a resumed run took over is its own. With a key, it takes only what that key signed.
    own = {None, *(run.assembly.run_ids if run.assembly else ())}
    groups = GroupNumbers()
    for given in records:
        record = groups.apply(given) if isinstance(given, CaseRecord) else given
        if not isinstance(record, CaseRecord | Execution | Judgment | Repeat):
            continue
        all_records.update(_signed_text(record).encode())
        if isinstance(record, CaseRecord):
            row_slices.update(jsontext.dumps(record.scopes).encode())
            pair_keys.update(jsontext.dumps(record.pair_key).encode())
            keys.append(record.key)
            clusters.append(record.cluster)
            pending.append(run.replicates)
        elif isinstance(record, Execution):
            call_slices.update(jsontext.dumps(record.scopes).encode())
            pending[-1] -= 1
            if record.status == CallStatus.OK:
                pending[-1] += len(run.evaluators)
                answered = record.position, record.replicate
            n_reused += not own.issuperset((record.reused_from, record.retrieval_reused_from))
        elif isinstance(record, Repeat):
            n_reused += record.reused_from not in own
            results = results_in(record.judgments_json)
            model_backed.update(name for name, one in results.items() if _used_a_model(one))
        else:
            pending[-1] -= answered == (record.position, record.replicate)
            n_reused += record.reused_from not in own
            if _used_a_model(record):
                model_backed.add(record.criterion)
    return RunFacts(
        digests=Digests(
            records=all_records.hexdigest(),
            row_slices=row_slices.hexdigest(),
            call_slices=call_slices.hexdigest(),
            pair_keys=pair_keys.hexdigest(),
        ),
        suite=_suite_digest(keys, clusters),
        clustered=any(cluster is not None for cluster in clusters),
        n_reused=n_reused,
        n_unfinished=sum(pending[position] > 0 for position in _planned_positions(run, keys)),
        model_backed=sorted(model_backed),
    )


def _used_a_model(result: Judgment | RepeatResult) -> bool:
    return any((result.served_model, result.input_tokens, result.output_tokens, result.cost_usd))


def _suite_digest(keys: list[str], clusters: list[str | None]) -> str:
    """Digest the cases. A cluster is named by its smallest key: its number depends on row order."""
    smallest: dict[str | None, str] = {None: "None"}
    cases = sorted(zip(keys, clusters, strict=True), key=itemgetter(0))
    return jsontext.digest([(key, smallest.setdefault(cluster, key)) for key, cluster in cases])


def _signed_text(record: CaseRecord | Execution | Judgment | Repeat) -> str:
    """Serialize the fields that are set, so that adding a field later breaks no signature."""
    values = {name: getattr(record, name) for name in _SIGNED_FIELDS[type(record)]}
    if isinstance(record, Repeat):
        # Parsed, so that the digest does not depend on how a file spells the results.
        results = sorted(results_in(record.judgments_json).items())
        values["judgments_json"] = {
            name: one.model_dump(exclude_none=True) for name, one in results
        }
    return jsontext.dumps({name: value for name, value in values.items() if value is not None})


def _planned_positions(run: Run, keys: list[str]) -> Iterable[int]:
    if run.stopping is None:
        return range(len(keys))
    return shuffled_order(keys, run.stopping.seed)[: run.stopping.planned[run.stopping.look]]
