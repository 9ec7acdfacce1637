"""`oloproof verify`: checks a bundle, and recomputes its verdict."""

from typing import Annotated

from typer import Argument

from oloproof.cli import options


def verify(
    bundle: Annotated[
        str,
        Argument(help="The folder or s3:// address of a bundle, or of a push target."),
    ],
    json: options.Json = False,
) -> int:
    """Check a bundle's digests, and decide it again from its records.

    Exits 0 if everything matches, whatever the verdict; 2 if the bundle is damaged or anything
    differs; 3 if a rule depends on a slice whose cases were withheld.
    """
    from dataclasses import asdict

    from oloproof.bundles.fetch import open_bundle
    from oloproof.bundles.verify import verify
    from oloproof.gate.context import import_statistics
    from oloproof.reports.verification import print_verification
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.settings import read_settings

    with open_bundle(bundle, read_settings()) as opened:
        import_statistics()
        verification = verify(opened)
    if json:
        gate = opened.candidate.gate
        claims = {
            "bundle": opened.address,
            "run_id": opened.candidate.run.id,
            "baseline_run_id": opened.comparison and opened.comparison.baseline.run.id,
            "withheld": opened.candidate.withheld,
            "gate": gate.model_dump(mode="json", include={"id", "release_action", "exit_code"}),
        }
        status = {"verified": not verification.exit_code, "exit_code": verification.exit_code}
        print_json(status | claims | asdict(verification))
    else:
        print_verification(opened, verification, Screen())
    return verification.exit_code
