"""Sends a redacted bundle to a folder or to S3."""

import tempfile
from collections.abc import Collection
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PINNED_DIGITS
from oloproof.bundles.index import add_to_index
from oloproof.bundles.locations import Folder, Location, parse_location
from oloproof.bundles.signing import check_signing_key, sign_bundle
from oloproof.bundles.writer import file_sha256, write_bundle
from oloproof.decisions.result import GateResult
from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError
from oloproof_runner.store import Store


def check_target(target: str) -> None:
    """Raise ConfigError if no push to the target could succeed. The target is not contacted."""
    location = parse_location(target)
    check_signing_key()
    if not isinstance(location, Folder):
        return
    try:
        nearest = next(p for p in (location.path, *location.path.absolute().parents) if p.exists())
    except OSError as error:
        raise ConfigError(f"cannot push to {target}: {error.strerror}") from error
    if not nearest.is_dir():
        raise ConfigError(f"cannot push to {target}: {nearest} is a file, not a folder")
    if (location.path / MANIFEST).exists():
        raise ConfigError(
            f"cannot push to {target}: its {MANIFEST} would hide every bundle inside it\n"
            "    Push to a folder that is not itself a bundle."
        )


def push(
    result: GateResult,
    target: str,
    within: Collection[Egress] = frozenset(Egress),
    *,
    deadline: float | None = None,
) -> str:
    """Push a bundle and return its address, or raise HarnessError.

    Content is sent only if its category is both in the run's list for `push` and in `within`.
    `deadline` is a `time.monotonic` value.
    """
    refuse_subset(result.candidate.run, Store.of_run(result.candidate))
    try:
        return _send(result, parse_location(target, deadline), within)
    except (OloproofError, OSError) as error:
        run_id = result.candidate.run.id
        raise HarnessError(
            f"cannot push to {target}: {error}\n"
            f"    The run is in the store. To try again, run: oloproof push {run_id} --to TARGET"
        ) from error


def _send(result: GateResult, target: Location, within: Collection[Egress]) -> str:
    journals = Store.of_run(result.candidate).journals
    if isinstance(target, Folder) and target.path.resolve() == journals.resolve():
        raise ConfigError("that is the store's own folder for run journals")
    allowed = set(result.candidate.run.egress_to.push) & set(within)
    of_baseline = allowed & set(result.baseline.run.egress_to.push if result.baseline else ())
    with tempfile.TemporaryDirectory(prefix="oloproof-bundle-") as name:
        folder = Path(name)
        manifest = write_bundle(result, folder, allowed, of_baseline, compress=target.compressed)
        sign_bundle(folder, manifest, result)
        # The name includes the digest, so no push can change a bundle that someone is reading.
        digest = file_sha256(folder / MANIFEST)[:PINNED_DIGITS]
        location = target.child(f"{manifest.run_id}-{digest}")
        for file in (*manifest.files, MANIFEST):
            location.put(folder / file)
        add_to_index(target, f"{manifest.run_id}-{digest}", result.candidate.run, folder)
    return location.address
