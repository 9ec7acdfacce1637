"""Sends a redacted bundle to a folder or to S3."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PINNED_DIGITS
from oloproof.bundles.locations import Folder, Location, parse_place
from oloproof.bundles.writer import digest_of, write_bundle
from oloproof.decisions.result import GateResult
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError
from oloproof_runner.store import Store


def check_target(target: str) -> None:
    """Refuse, with ConfigError and without contacting it, a target that no push could reach."""
    place = parse_place(target)
    if not isinstance(place, Folder):
        return
    try:
        nearest = next(p for p in (place.path, *place.path.absolute().parents) if p.exists())
    except OSError as error:
        raise ConfigError(f"cannot push to {target}: {error.strerror}") from error
    if not nearest.is_dir():
        raise ConfigError(f"cannot push to {target}: {nearest} is a file, not a folder")
    if (place.path / MANIFEST).exists():
        raise ConfigError(
            f"cannot push to {target}: its {MANIFEST} would hide every bundle inside it\n"
            "    Name a folder that is not itself a bundle."
        )


def push(
    outcome: GateResult,
    target: str,
    within: Collection[Egress] = frozenset(Egress),
    *,
    deadline: float | None = None,
) -> str:
    """Return the new bundle's address, or raise HarnessError.

    Only content that the run's `egress:` lists, and that is `within` these categories, is sent.
    `deadline` is by `time.monotonic`.
    """
    try:
        return _send(outcome, parse_place(target, deadline), within)
    except (OloproofError, OSError) as error:
        run_id = outcome.candidate.run.id
        raise HarnessError(
            f"cannot push to {target}: {error}\n"
            f"    `oloproof push {run_id} --to TARGET` tries again from the store."
        ) from error


def _send(outcome: GateResult, target: Location, within: Collection[Egress]) -> str:
    journals = Store.of_run(outcome.candidate).journals
    if isinstance(target, Folder) and target.path.resolve() == journals.resolve():
        raise ConfigError("the store would take the bundle for a run's journal")
    allowed = set(outcome.candidate.run.egress) & set(within)
    of_baseline = allowed & set(outcome.baseline.run.egress if outcome.baseline else ())
    with tempfile.TemporaryDirectory(prefix="oloproof-bundle-") as name:
        folder = Path(name)
        manifest = write_bundle(outcome, folder, allowed, of_baseline, compress=target.compressed)
        # Named by its content, so that no push can change a bundle that someone is reading.
        digest = digest_of(folder / MANIFEST)[:PINNED_DIGITS]
        place = target.child(f"{manifest.run_id}-{digest}")
        for file in (*manifest.files, MANIFEST):
            place.put(folder / file)
    return place.address
