"""Finds the bundle that an address means, and brings its run into a store."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PUSHED_NAME, RUN, Manifest, RunDocument
from oloproof.bundles.locations import Location, parse_place
from oloproof.bundles.reader import (
    LARGEST_MANIFEST,
    BadBundleError,
    Bundle,
    blaming,
    longest_text,
    parse_manifest,
    parse_run_document,
)
from oloproof.bundles.writer import digest_of
from oloproof.decisions.result import may_be_a_regression
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings, read_settings
from oloproof_runner.store import Store, StoredRun

_NAMED_FOR_A_RUN = re.compile(r"run_[0-9A-Z]{26}(-[0-9a-f]{12})?")


@contextmanager
def open_bundle(reference: str, settings: Settings) -> Iterator[Bundle]:
    """Open the bundle at an address, or else the newest complete run's just under it."""
    place = parse_place(reference)
    if runs := _runs_under(place):
        place = _newest_complete(place, runs, settings)
    with _opened(place, settings) as bundle:
        yield bundle


def fetch_run(
    reference: str,
    store: Store,
    *,
    project: str | None = None,
    candidate_id: str | None = None,
    deadline: float | None = None,
) -> StoredRun:
    """Store and return a baseline. A run that the store holds already stays as it is.

    Under a prefix, that is the project's newest run that may stand as one, other than the
    candidate. `deadline` is by `time.monotonic`.
    """
    place, settings = parse_place(reference, deadline), read_settings()
    if runs := _runs_under(place):
        place = _newest_baseline(place, runs, project, candidate_id, settings)
    with _opened(place, settings) as bundle:
        side = bundle.candidate
        origin = side.model_dump(mode="json", include={"withheld", "standings"})
        return store.import_run(
            side.run, bundle.records(side), origin | {"address": bundle.address}
        )


@contextmanager
def _opened(place: Location, settings: Settings) -> Iterator[Bundle]:
    with place.on_disk(settings) as folder:
        bundle = Bundle(folder, settings, place.address)
        _require_as_pushed(place, digest_of(folder / MANIFEST))
        yield bundle


def _require_as_pushed(place: Location, manifest_digest: str) -> None:
    pinned = PUSHED_NAME.fullmatch(Path(place.address).name)
    if pinned and not manifest_digest.startswith(pinned["digest"]):
        message = "is not the bundle that was pushed under this name: its manifest has changed"
        raise BadBundleError(Problem(message, place.address))


def _runs_under(place: Location) -> list[list[Location]]:
    """Return each run's bundles, the newest run first. There are none if the place is a bundle."""
    children = place.bundles()
    if "" in children:
        return []
    # An id begins with the time at which its run began.
    names = sorted(filter(_NAMED_FOR_A_RUN.fullmatch, children), reverse=True)
    if not names:
        hint = (
            "`oloproof push RUN --to` this address makes one. A push that was cut off leaves none."
        )
        raise ConfigError(Problem("there is no bundle here", place.address, suggestion=hint))
    by_run = groupby(names, key=lambda name: name.partition("-")[0])
    return [list(map(place.child, same)) for _, same in by_run]


def _manifest(place: Location, settings: Settings) -> Manifest:
    with blaming(place.address, MANIFEST):
        text = place.read(MANIFEST, LARGEST_MANIFEST)
    manifest = parse_manifest(text, place.address, settings)
    _require_as_pushed(place, hashlib.sha256(text).hexdigest())
    return manifest


def _run_document(place: Location, settings: Settings) -> RunDocument:
    manifest = _manifest(place, settings)
    with blaming(place.address, RUN):
        text = place.read(RUN, min(manifest.files[RUN].bytes, longest_text(settings)))
    return parse_run_document(text, manifest, place.address, settings)


def _newest_complete(prefix: Location, runs: list[list[Location]], settings: Settings) -> Location:
    for place, *_ in runs:
        if _manifest(place, settings).completeness == Completeness.COMPLETE:
            return place
    hint = f"To use a partial run, name its bundle: {runs[0][0].address}"
    raise ConfigError(Problem("holds only partial runs", prefix.address, suggestion=hint))


def _newest_baseline(
    prefix: Location,
    runs: list[list[Location]],
    project: str | None,
    candidate_id: str | None,
    settings: Settings,
) -> Location:
    passed_over: list[tuple[Location, str]] = []
    for place, *repeats in runs:
        document = _run_document(place, settings)
        run = document.run
        if project not in (None, run.project) or run.id == candidate_id or run.diagnoses:
            continue
        # A second push under an easier policy does not clear a run that was blocked.
        documents = [document, *(_run_document(one, settings) for one in repeats)]
        if run.completeness != Completeness.COMPLETE:
            passed_over.append((place, "is partial"))
        elif any(map(_was_blocked, documents)):
            passed_over.append((place, "was blocked by its gate"))
        else:
            return place
    whose = "" if project is None else f" of the project {project!r}"
    if passed_over:
        newest, why = passed_over[0]
        message = f"holds no run{whose} that can be a baseline: the newest {why}"
        hint = f"To compare with it all the same, name its bundle: {newest.address}"
    else:
        message = f"holds no {'other ' if candidate_id else ''}run{whose}"
        hint = "Push one, or name a bundle by its own address."
    raise ConfigError(Problem(message, prefix.address, suggestion=hint))


def _was_blocked(document: RunDocument) -> bool:
    gate = document.gate
    return document.blocked_before or gate.cut_short or may_be_a_regression(gate.verdict)
