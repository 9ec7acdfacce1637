"""Finds the bundle that an address means, and brings its run into a store."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oloproof.bundles.places import Place, parse_place
from oloproof.bundles.reading import Bundle
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings, read_settings
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.catalog import ORIGIN, NoSuchRunError

_NAMED_FOR_A_RUN = re.compile(r"run_[0-9A-Z]{26}(-[0-9a-f]{12})?")


@contextmanager
def open_bundle(reference: str, settings: Settings) -> Iterator[Bundle]:
    """Open the bundle at an address, or else the newest complete run's just under it."""
    place = _resolve(parse_place(reference), settings)
    with place.on_disk(settings) as folder:
        yield Bundle(folder, settings, place.address)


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
        is_new = True
        with suppress(NoSuchRunError):
            # `adopt` replaces only what an earlier fetch left unfinished.
            is_new = store.run(side.run.id).run.stop_reason == "killed" != side.run.stop_reason
        stored = store.adopt(side.run, bundle.records(side))
    if is_new:
        origin = side.model_dump(mode="json", include={"withheld", "standings"})
        store.put(ORIGIN, side.run.id, side.run.id, origin | {"address": bundle.address})
    return stored
