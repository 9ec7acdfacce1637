"""Finds the bundle that an address means, and brings its run into a store."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PUSHED_NAME
from oloproof.bundles.places import Place, parse_place
from oloproof.bundles.reading import BadBundleError, Bundle
from oloproof.bundles.writing import digest_of
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings, read_settings
from oloproof_runner.store import Store, StoredRun

_NAMED_FOR_A_RUN = re.compile(r"run_[0-9A-Z]{26}(-[0-9a-f]{12})?")


@contextmanager
def open_bundle(reference: str, settings: Settings) -> Iterator[Bundle]:
    """Open the bundle at an address, or else the newest complete run's just under it."""
    place = _resolve(parse_place(reference), settings)
    with place.on_disk(settings) as folder:
        bundle = Bundle(folder, settings, place.address)
        pinned = PUSHED_NAME.fullmatch(Path(place.address).name)
        if pinned and not digest_of(folder / MANIFEST).startswith(pinned["digest"]):
            message = "is not the bundle that was pushed under this name: its manifest has changed"
            raise BadBundleError(Problem(message, place.address))
        yield bundle


def _resolve(place: Place, settings: Settings) -> Place:
    children = place.bundles()
    if "" in children:
        return place
    # An id begins with the time at which its run began.
    newest_first = sorted(filter(_NAMED_FOR_A_RUN.fullmatch, children), reverse=True)
    for child in map(place.child, newest_first):
        if child.manifest(settings).completeness == Completeness.COMPLETE:
            return child
    if newest_first:
        hint = f"To use a partial run, name its bundle: {place.child(newest_first[0]).address}"
        raise ConfigError(Problem("holds only partial runs", place.address, suggestion=hint))
    hint = "`oloproof push RUN --to` this address makes one. A push that was cut off leaves none."
    raise ConfigError(Problem("there is no bundle here", place.address, suggestion=hint))


def fetch_run(reference: str, store: Store) -> StoredRun:
    """Store and return a bundle's run. A run that the store holds already stays as it is."""
    with open_bundle(reference, read_settings()) as bundle:
        side = bundle.candidate
        origin = side.model_dump(mode="json", include={"withheld", "standings"})
        return store.adopt(side.run, bundle.records(side), origin | {"address": bundle.address})
