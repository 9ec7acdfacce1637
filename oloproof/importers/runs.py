"""Builds the run that holds a source's results."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from oloproof.importers.cases import cases_of
from oloproof.importers.config import ImportConfig
from oloproof.importers.criteria import Criterion, Declarations, criteria_of
from oloproof.importers.reading import Source
from oloproof.importers.records import ImportedRecord, RecordBuilder, secrets_of_environment
from oloproof.importers.values import as_json, finite
from oloproof_gatekeeper.text import plural
from oloproof_runner.egress import EgressMap
from oloproof_runner.engine.setup import new_id
from oloproof_runner.records import CaseRecord, Execution, Judgment, JudgmentStatus
from oloproof_runner.run_record import IMPORTED, ImportSource, Run, Subset, SystemRecord
from oloproof_runner.run_status import StopReason, as_complete, as_stopped
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

# Files state their means to as few as three decimals.
_STATED_TOLERANCE = 5.1e-4
# Two runs that share half of their cases share none of these keys once in 65,000 times.
_N_LOWEST_KEYS = 16
_TIMESTAMP = re.compile(r"20[0-9]{2}[-_]?[0-9]{2}[-_]?[0-9]{2}[-_:.T0-9]*|[0-9]{10,}")


@dataclass(frozen=True)
class ImportedRun:
    run: Run
    records: list[ImportedRecord]
    files: list[Path]


@dataclass(frozen=True)
class RunBuilder:
    sides: Sequence[Source]
    """The candidate, then any baseline."""
    declared: Declarations
    config: ImportConfig
    settings: Settings

    def build(self, source: Source, version: str | None = None) -> ImportedRun:
        """Return the source as a run that has no provenance yet, or raise ConfigError."""
        results, keys, now = source.results, self.config.keys, datetime.now(UTC)
        criteria = criteria_of(source, self.sides, self.declared)
        cases, replicates = cases_of(source, self.settings)
        own = [one.spec for one in criteria]
        metrics = self.config.metric_specs(own, replicates, strict=source is self.sides[0])
        slices, secrets = self.config.slices(), secrets_of_environment()
        builder = RecordBuilder(source, criteria, secrets, self.settings)
        records = list(builder.records(cases, replicates, slices))
        digest, scores_digest = _digests(source, records)
        pair_keys = (one.pair_key or "" for one in records if isinstance(one, CaseRecord))
        notes = results.notes + [note for one in criteria for note in _notes(one, records)]
        if not results.is_finished and (why := results.unfinished_reason):
            notes.insert(0, f"The results look unfinished: {why.rstrip('.')}.")
        declaration = jsontext.dumps(as_json(results.system))
        run = Run(
            id=new_id("run"),
            project=keys.project,
            created_at=now,
            suite_digest=jsontext.digest([one.scenario.key for one in cases]),
            config_digest=jsontext.digest([one.model_dump(mode="json") for one in metrics]),
            n_cases=len(cases),
            replicates=replicates,
            system=SystemRecord(
                name=jsontext.storable(secrets.scrub(results.name)),
                version=version and jsontext.storable(version),
                kind=IMPORTED,
                identity=_identity(source, version),
                declaration=jsontext.loads(secrets.scrub_json(declaration)),
            ),
            evaluators=[one.record for one in criteria],
            metrics=metrics,
            slices=slices,
            min_slice_support=keys.min_slice_support,
            egress=[],
            scores_final_answers=True,
            subset=Subset(n_suite_cases=len(cases)) if results.selection else None,
            imported=ImportSource(
                format=source.format.name,
                title=source.format.title,
                digest=digest,
                scores_digest=scores_digest,
                lowest_keys=heapq.nsmallest(_N_LOWEST_KEYS, pair_keys),
                selection=results.selection,
                may_have_stopped=results.may_have_stopped,
                notes=notes,
            ),
        ).with_egress(EgressMap.of(keys.egress))
        files = list(map(Path, source.files))
        if results.is_finished:
            return ImportedRun(as_complete(run, None, now), records, files)
        return ImportedRun(as_stopped(run, StopReason.SOURCE_UNFINISHED, None, now), records, files)


def _identity(source: Source, version: str | None) -> str:
    """Digest what was tested and not how it did, so that a second try is known as one."""
    results = source.results
    names = (_TIMESTAMP.sub("", Path(one).name) for one in source.files)
    described = as_json(results.system) or sorted(names)
    return jsontext.digest([source.format.name, results.name, described, version])


def _digests(source: Source, records: Sequence[ImportedRecord]) -> tuple[str, str]:
    """Return a digest of the results with the outputs, and one without. No option changes them."""
    with_outputs, without = hashlib.sha256(), hashlib.sha256()
    without.update(jsontext.dumps([source.format.name, source.results.source_id]).encode())
    for one in sorted(source.results.samples, key=lambda one: (one.id, one.replicate)):
        scores = sorted((name, finite(score.value)) for name, score in one.scores.items())
        facts = one.id, one.replicate, one.error is None, one.skipped, finite(one.latency_ms)
        without.update(jsontext.dumps([facts, scores]).encode())
    for record in records:
        if isinstance(record, Execution):
            with_outputs.update(jsontext.dumps([record.output_json, record.served_model]).encode())
        elif isinstance(record, CaseRecord):
            with_outputs.update(record.key.encode())
    # Two systems of one file share its id, and may give the same answers.
    without.update(jsontext.canonical(as_json(source.results.system)).encode())
    with_outputs.update(without.digest())
    return f"sha256:{with_outputs.hexdigest()}", f"sha256:{without.hexdigest()}"


def _notes(criterion: Criterion, records: Sequence[ImportedRecord]) -> Iterator[str]:
    if criterion.remark:
        yield criterion.remark
    stated = finite(criterion.scorer.stated)
    if stated is None or "pass_at" in criterion.record.options:
        return
    by_case: dict[int, list[float]] = defaultdict(list)
    n_missing = n_skipped = 0
    for one in records:
        if isinstance(one, Execution):
            n_missing += one.error_kind is not None
        elif isinstance(one, Judgment) and one.criterion == criterion.name:
            n_missing += one.status == JudgmentStatus.ERROR
            n_skipped += one.status == JudgmentStatus.NOT_APPLICABLE
            if one.status == JudgmentStatus.OK:
                by_case[one.position].append(float(one.passed or one.score or 0))
    try:
        ours = fmean(map(fmean, by_case.values())) if by_case else stated
    except OverflowError:
        return
    if abs(ours - stated) <= _STATED_TOLERANCE:
        return
    causes = [f"{plural(n_missing, 'call')} with an error as missing"] * bool(n_missing)
    causes += [f"{plural(n_skipped, 'skipped call')} as excluded"] * bool(n_skipped)
    why = "It is the mean of each case's mean score, and the source may combine them otherwise."
    if causes:
        why = f"It counts {' and '.join(causes)}, and never as a failure."
    both = f"{stated:.4g} for {criterion.name}, and the estimate is {ours:.4g}"
    yield f"The file states {both}. {why}"
