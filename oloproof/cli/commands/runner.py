"""`oloproof runner`: creates the key that signs this machine's runs."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

runner = Typer(help="Create the key that signs this machine's runs.", rich_markup_mode=None)


@runner.command()
def keygen(
    out: Annotated[Path, Option("--out", metavar="FILE", help="A new file for the private key.")],
) -> None:
    """Write an Ed25519 private key for OLOPROOF_RUNNER_KEY, and print the public one."""
    from oloproof.bundles.signatures import generate_key
    from oloproof.stdout import print_text

    print_text(generate_key(out))
