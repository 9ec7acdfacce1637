"""Writes an outcome into a folder as a bundle, a row at a time."""

import gzip
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from oloproof.bundles import format as names
from oloproof.bundles import rows
from oloproof.bundles.diagnoses import redact_diagnosis
from oloproof.bundles.format import (
    BundleRun,
    ComparisonDocument,
    Gate,
    Manifest,
    ManifestEntry,
    RunDocument,
)
from oloproof.bundles.slice_counts import count_slice
from oloproof.decisions.records import GateRecords
from oloproof.decisions.result import GateResult, may_be_a_regression
from oloproof.labels.judge_trust import JudgeTrust
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.privacy.file_modes import private_opener, write_private
from oloproof_runner.privacy.redaction import GroupNumbers, redact, withheld
from oloproof_runner.privacy.slice_names import named_scopes
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.values import jsontext


def write_bundle(
    outcome: GateResult,
    folder: Path,
    allowed: Collection[Egress],
    allowed_of_baseline: Collection[Egress],
    *,
    compress: bool = False,
) -> Manifest:
    """Fill an empty folder. The same outcome and store always give the same bytes."""
    writer = _Writer(folder, compress, Store.of_run(outcome.candidate))
    question, run = outcome.question, outcome.candidate.run
    named = named_scopes(question, allowed, allowed_of_baseline)
    candidate = writer.side(names.CASES, outcome.candidate, question.candidate, allowed)
    if outcome.baseline and question.baseline:
        baseline = writer.side(
            names.BASELINE_CASES, outcome.baseline, question.baseline, allowed_of_baseline
        )
        differences = [one for one in outcome.assessment.differences if one.scope in named]
        comparison = ComparisonDocument(id=outcome.id, differences=differences, baseline=baseline)
        writer.document(names.COMPARISON, comparison)
    diagnoses = writer.store.documents("diagnosis", run_ids=[run.id])
    writer.lines(names.DIAGNOSES, (redact_diagnosis(one, allowed) for one in diagnoses))
    writer.lines(names.SIGNOFFS, [])
    earlier = GateRecords(writer.store).all_of(run.id)
    document = RunDocument(
        **dict(candidate),
        metrics=[one for one in outcome.assessment.metrics if one.scope in named],
        gate=gate_of(outcome),
        blocked_before=any(may_be_a_regression(one.assessment.verdict) for one in earlier),
        withheld_slices={s: count_slice(question, s) for s in sorted(writer.hidden_slices & named)},
    )
    writer.document(names.RUN, document)
    manifest = Manifest(run_id=run.id, completeness=run.completeness, files=writer.entries)
    write_private(folder / names.MANIFEST, _readable(manifest))
    return manifest


def gate_of(outcome: GateResult) -> Gate:
    # A report that could not be delivered is no part of the evidence.
    outcome = replace(outcome, undelivered=())
    return Gate(
        id=outcome.id,
        policy=outcome.question.policy,
        rules=outcome.question.rules,
        findings=outcome.question.findings,
        cut_short=outcome.cut_short,
        exit_code=outcome.exit_code,
        release_action=outcome.release_action,
        verdict=outcome.verdict,
    )


def _readable(document: Model) -> bytes:
    return json.dumps(document.model_dump(mode="json"), indent=1).encode() + b"\n"


class _Writer:
    def __init__(self, folder: Path, compress: bool, store: Store) -> None:
        self._folder, self._compress, self.store = folder, compress, store
        self.entries: dict[str, ManifestEntry] = {}
        self.hidden_slices: set[str] = set()

    def side(
        self, name: str, stored: StoredRun, observed: Observations, allowed: Collection[Egress]
    ) -> BundleRun:
        """Write a run's cases, and return the rest of it."""
        run = stored.run
        if run.status == RunStatus.RUNNING:
            raise ConfigError(f"{run.id} is still running; wait for it to end")
        taken = set(withheld(run, allowed))
        for origin in self.store.documents(ORIGIN, run_ids=[run.id]):
            taken.update(origin["withheld"])
        self.lines(name, self._rows(stored, frozenset(allowed), taken))
        standings = {
            one.criterion: JudgeTrust(
                trust=series.trust, labels=series.labels, judge_counts=series.judge_counts
            )
            for one in run.evaluators
            for series in [observed.series[one.criterion]]
        }
        return BundleRun(run=redact(run, allowed), withheld=sorted(taken), standings=standings)

    def _rows(
        self, stored: StoredRun, allowed: Collection[Egress], taken: set[Egress]
    ) -> Iterator[rows.Json]:
        n_rows, groups = 0, GroupNumbers()
        for result in stored.results():
            result.case = groups.apply(result.case)
            row = rows.encode(result, allowed)
            taken.update(rows.withheld_from(row))
            for record, part in ((result.case, "scenario"), (result.execution, "execution")):
                if record and not row[part]["scopes"]:
                    self.hidden_slices.update(record.scopes)
            n_rows += 1
            yield row
        if n_rows != stored.run.n_cases * stored.run.replicates:
            raise HarnessError(f"the store has lost cases of {stored.run.id}; run the suite again")

    def document(self, name: str, document: Model) -> None:
        self._write(name, [_readable(document)])

    def lines(self, name: str, values: Iterable[Any]) -> None:
        lines = (f"{jsontext.dumps(value)}\n".encode() for value in values)
        self._write(name + names.GZIP if self._compress else name, lines)

    def _write(self, name: str, chunks: Iterable[bytes]) -> None:
        path = self._folder / name
        with (
            open(path, "xb", opener=private_opener) as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0)
            if name.endswith(names.GZIP)
            else nullcontext(file) as sink,
        ):
            unpacked = sum(map(sink.write, chunks))
        self.entries[name] = ManifestEntry(
            sha256=digest_of(path), bytes=path.stat().st_size, unpacked_bytes=unpacked
        )


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
