"""Writes a gate result into a folder as a bundle, one row at a time."""

import gzip
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from oloproof.bundles import format as names
from oloproof.bundles import rows
from oloproof.bundles.diagnoses import redact_diagnosis
from oloproof.bundles.digests import RepeatsDigest
from oloproof.bundles.file_keys import file_keys
from oloproof.bundles.format import (
    BundleRun,
    ComparisonDocument,
    Gate,
    Manifest,
    ManifestEntry,
    RunDocument,
)
from oloproof.bundles.signoffs import review_context, signoff_lines
from oloproof.bundles.slice_counts import count_slice
from oloproof.decisions.records import GateRecords
from oloproof.decisions.result import GateResult, may_be_a_regression
from oloproof.decisions.run_history import commit_of
from oloproof.decisions.store_history import blocks_of_result
from oloproof.labels.judge_trust import JudgeTrust
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.privacy.file_modes import private_opener, write_private
from oloproof_runner.privacy.redaction import GroupNumbers, redact, withheld
from oloproof_runner.privacy.slice_names import named_scopes
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.values import jsontext


def write_bundle(
    result: GateResult,
    folder: Path,
    allowed: Collection[Egress],
    allowed_of_baseline: Collection[Egress],
    *,
    compress: bool = False,
    allowed_of_others: Collection[Egress] = (),
) -> Manifest:
    """Write a bundle into an empty folder. The same result and store always give the same bytes.

    A repeat of a baseline holds that run's content. `allowed_of_others` applies to the repeats of
    any baseline but the result's.
    """
    of_baselines = defaultdict[str, Collection[Egress]](lambda: allowed_of_others)
    if result.baseline:
        of_baselines[result.baseline.run.id] = allowed_of_baseline
    writer = _Writer(folder, compress, Store.of_run(result.candidate), of_baselines)
    request, run = result.request, result.candidate.run
    writer.withheld_slices.update(result.counted_slices)
    named = named_scopes(request, allowed, allowed_of_baseline)
    candidate = writer.write_run(
        names.CASES, names.REPEATS, result.candidate, request.candidate, allowed
    )
    if result.baseline and request.baseline:
        baseline = writer.write_run(
            names.BASELINE_CASES,
            names.BASELINE_REPEATS,
            result.baseline,
            request.baseline,
            allowed_of_baseline,
        )
        differences = [one for one in result.assessment.differences if one.scope in named]
        comparison = ComparisonDocument(id=result.id, differences=differences, baseline=baseline)
        writer.write_document(names.COMPARISON, comparison)
    diagnoses = writer.store.documents("diagnosis", run_ids=[run.id])
    writer.write_lines(names.DIAGNOSES, (redact_diagnosis(one, allowed) for one in diagnoses))
    writer.write_lines(names.SIGNOFFS, signoff_lines(result))
    records = GateRecords(writer.store).all_of(run.id)
    lifted = result.id if result.signed_off else None
    earlier = [one for one in records if not one.signed_off and one.id != lifted]
    if writer.withholds_rows:
        writer.withheld_slices.update(RowScopes.of(request.policy).names)
    # A rule's scope may hold no case, and its decision still depends on the other slices' cases.
    withheld = {scope.partition("=")[0] for scope in writer.withheld_slices}
    document = RunDocument(
        **dict(candidate),
        metrics=[
            # The positions of a slice's flaky cases would show that they are in it.
            one.model_copy(update={"flaky_cases": []})
            if one.scope in writer.withheld_slices
            else one
            for one in result.assessment.metrics
            if one.scope in named
        ],
        gate=gate_of(result),
        blocked_before=any(may_be_a_regression(one.assessment.verdict) for one in earlier),
        blocks=blocks_of_result(result) if commit_of(run) else None,
        file_keys=file_keys(result.candidate),
        command_exit_code=result.exit_code if result.workspace or result.undelivered else None,
        withheld_slices={
            s: count_slice(request, s) for s in sorted(named) if s.partition("=")[0] in withheld
        },
    )
    writer.write_document(names.RUN, document)
    manifest = Manifest(run_id=run.id, completeness=run.completeness, files=writer.entries)
    write_manifest(folder, manifest)
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_private(folder / names.MANIFEST, _indented_json(manifest, exclude_none=True))


def gate_of(result: GateResult) -> Gate:
    # Neither a failed delivery nor the workspace's decision is part of the evidence.
    result = replace(result, undelivered=(), workspace=None)
    return Gate(
        id=result.id,
        policy=result.request.policy,
        rules=result.request.rules,
        findings=result.request.findings,
        cut_short=result.cut_short,
        exit_code=result.exit_code,
        release_action=result.release_action,
        verdict=result.verdict,
        signed_off=result.signed_off,
        reviews=review_context(result),
        base_terms=result.base_terms,
    )


def _indented_json(document: Model, *, exclude_none: bool = False) -> bytes:
    values = document.model_dump(mode="json", exclude_none=exclude_none)
    return json.dumps(values, indent=1).encode() + b"\n"


class _Writer:
    def __init__(
        self,
        folder: Path,
        compress: bool,
        store: Store,
        of_baselines: Mapping[str, Collection[Egress]],
    ) -> None:
        self._of_baselines = of_baselines
        self._folder, self._compress, self.store = folder, compress, store
        self.entries: dict[str, ManifestEntry] = {}
        self.withheld_slices: set[str] = set()
        self.withholds_rows = False

    def write_run(
        self,
        name: str,
        of_repeats: str,
        stored: StoredRun,
        observed: Observations,
        allowed: Collection[Egress],
    ) -> BundleRun:
        """Write a run's cases and its repeats to those files, and return the rest of the run."""
        run = stored.run
        if run.status == RunStatus.RUNNING:
            raise ConfigError(f"{run.id} is still running; wait for it to end")
        redacted = {*withheld(run, allowed), *(run.assembly.withheld if run.assembly else ())}
        for origin in self.store.documents(ORIGIN, run_ids=[run.id]):
            redacted.update(origin["withheld"])
        self.write_lines(name, self._rows(stored, frozenset(allowed), redacted))
        digest = RepeatsDigest()
        repeats = self._repeat_rows(stored, frozenset(allowed), redacted, digest)
        if first := next(repeats, None):
            self.write_lines(of_repeats, chain([first], repeats))
        standings = {
            one.criterion: JudgeTrust(
                trust=series.trust, labels=series.labels, judge_counts=series.judge_counts
            )
            for one in run.evaluators
            for series in [observed.series[one.criterion]]
        }
        return BundleRun(
            run=redact(run, allowed),
            withheld=sorted(redacted),
            standings=standings,
            repeats_digest=digest.value,
        )

    def _repeat_rows(
        self,
        stored: StoredRun,
        allowed: frozenset[Egress],
        redacted: set[Egress],
        digest: RepeatsDigest,
    ) -> Iterator[rows.Json]:
        for repeat in stored.repeats():
            digest.add(repeat)
            if repeat.baseline is None:
                redacted.update(withheld(repeat, allowed))
                yield rows.encode_repeat(repeat, allowed)
            else:
                # What it loses is not the run's own content, so `redacted` does not list it.
                of_both = allowed.intersection(self._of_baselines[repeat.baseline])
                yield rows.encode_repeat(repeat, of_both)

    def _rows(
        self, stored: StoredRun, allowed: Collection[Egress], redacted: set[Egress]
    ) -> Iterator[rows.Json]:
        n_rows, groups = 0, GroupNumbers()
        for case_result in stored.results():
            case_result.case = groups.apply(case_result.case)
            row = rows.encode(case_result, allowed)
            redacted.update(rows.withheld_from(row))
            for record, part in (
                (case_result.case, "scenario"),
                (case_result.execution, "execution"),
            ):
                if record and not row[part]["scopes"]:
                    self.withheld_slices.update(record.scopes)
            if case_result.case.row_json and Egress.RAW_INPUTS not in allowed:
                self.withholds_rows = True
            n_rows += 1
            yield row
        if n_rows != stored.run.n_cases * stored.run.replicates:
            raise HarnessError(
                f"some cases of {stored.run.id} are missing from the store; run the suite again"
            )

    def write_document(self, name: str, document: Model) -> None:
        self._write(name, [_indented_json(document)])

    def write_lines(self, name: str, values: Iterable[Any]) -> None:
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
            sha256=file_sha256(path), bytes=path.stat().st_size, unpacked_bytes=unpacked
        )


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
