"""Finds the bundle at an address, and imports its run into a store."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PUSHED_NAME, RUN, BundleRun, Manifest, RunDocument
from oloproof.bundles.locations import Location, parse_location
from oloproof.bundles.reader import (
    LARGEST_MANIFEST,
    BadBundleError,
    Bundle,
    errors_in_file,
    max_text_bytes,
    parse_manifest,
    parse_run_document,
)
from oloproof.bundles.writer import file_sha256
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import RUN_ID
from oloproof_runner.settings import Settings, read_settings
from oloproof_runner.store import Store, StoredRun

RUN_FOLDER = re.compile(RUN_ID.pattern + r"(-[0-9a-f]{12})?")


@contextmanager
def open_bundle(reference: str, settings: Settings) -> Iterator[Bundle]:
    """Open the bundle at an address. Under a prefix, open that of the newest complete run."""
    location = parse_location(reference)
    if runs := _runs_under(location):
        location = _newest_complete(location, runs, settings)
    with opened_bundle(location, settings) as bundle:
        yield bundle


def fetch_run(address: str, store: Store, deadline: float | None = None) -> StoredRun:
    """Import the run of the bundle at an address. `deadline` is a `time.monotonic` value."""
    location = parse_location(address, deadline)
    if "" not in location.bundles():
        raise _no_bundle(location)
    return import_bundle(location, store)


def import_bundle(location: Location, store: Store) -> StoredRun:
    """Import a bundle's run and return it. A run that is already in the store is left as it is."""
    with opened_bundle(location, read_settings()) as bundle:
        return import_opened(bundle, store)


def import_opened(bundle: Bundle, store: Store, which: BundleRun | None = None) -> StoredRun:
    """Import one of an open bundle's runs: by default, its candidate."""
    one = which or bundle.candidate
    origin = one.model_dump(mode="json", include={"withheld", "standings"})
    return store.import_run(one.run, bundle.records(one), origin | {"address": bundle.address})


@contextmanager
def opened_bundle(location: Location, settings: Settings) -> Iterator[Bundle]:
    with location.on_disk(settings) as folder:
        bundle = Bundle(folder, settings, location.address)
        _check_digest_in_name(location, file_sha256(folder / MANIFEST))
        yield bundle


def _check_digest_in_name(location: Location, manifest_digest: str) -> None:
    pinned = PUSHED_NAME.fullmatch(Path(location.address).name)
    if pinned and not manifest_digest.startswith(pinned["digest"]):
        message = "is not the bundle that was pushed under this name: its manifest has changed"
        raise BadBundleError(Problem(message, location.address))


def _no_bundle(location: Location) -> ConfigError:
    hint = "An interrupted push leaves no bundle. To push one, run: oloproof push RUN --to ADDRESS"
    return ConfigError(Problem("there is no bundle here", location.address, suggestion=hint))


def _runs_under(location: Location) -> list[list[Location]]:
    """Return the bundles under a prefix, by run, newest first. A bundle has none under it."""
    children = location.bundles()
    if "" in children:
        return []
    # Run ids sort by start time.
    names = sorted(filter(RUN_FOLDER.fullmatch, children), reverse=True)
    if not names:
        raise _no_bundle(location)
    by_run = groupby(names, key=lambda name: name.partition("-")[0])
    return [list(map(location.child, same)) for _, same in by_run]


def read_manifest_at(location: Location, settings: Settings) -> Manifest:
    with errors_in_file(location.address, MANIFEST):
        text = location.read(MANIFEST, LARGEST_MANIFEST)
    manifest = parse_manifest(text, location.address, settings)
    _check_digest_in_name(location, hashlib.sha256(text).hexdigest())
    return manifest


def read_run_document(location: Location, settings: Settings) -> RunDocument:
    manifest = read_manifest_at(location, settings)
    with errors_in_file(location.address, RUN):
        text = location.read(RUN, min(manifest.files[RUN].bytes, max_text_bytes(settings)))
    return parse_run_document(text, manifest, location.address, settings)


def _newest_complete(prefix: Location, runs: list[list[Location]], settings: Settings) -> Location:
    for location, *_ in runs:
        if read_manifest_at(location, settings).completeness == Completeness.COMPLETE:
            return location
    hint = f"To use a partial run, give its bundle's address: {runs[0][0].address}"
    raise ConfigError(Problem("has only partial runs", prefix.address, suggestion=hint))
