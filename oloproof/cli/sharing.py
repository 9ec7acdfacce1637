"""`export`, `push` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oloproof.cli import options

Subject = Annotated[str, Argument(metavar="ID", help="A run or a comparison.")]


def export(
    subject: Subject = "latest",
    output: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Where to write. Default: under .oloproof/bundles/."),
    ] = None,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Write a run or a comparison, with all its content, as a bundle, and print the folder."""
    from oloproof.cli.bundling import export_subject
    from oloproof.cli.context import Context

    export_subject(Context(config), subject, output, policy, json)


def push(
    subject: Subject = "latest",
    to: Annotated[
        str | None, Option("--to", metavar="TARGET", help="s3://bucket/prefix, or a folder.")
    ] = None,
    # The id itself says whether it is a comparison's.
    comparison: Annotated[bool, Option("--comparison", hidden=True)] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Send a bundle with no content but what `egress:` lists, and print its address."""
    from oloproof.cli.bundling import push_subject
    from oloproof.cli.context import Context

    push_subject(Context(config), subject, to, policy, json)


def verify(
    bundle: Annotated[
        str,
        Argument(help="A bundle's folder or s3:// address, or one that bundles were pushed to."),
    ],
    json: options.Json = False,
) -> int:
    """Check a bundle's digests, and decide it again from its records.

    Exits 0 if all agrees, whatever the verdict; 2 if the bundle is damaged or anything differs;
    3 if a rule rests on a slice whose cases were withheld.
    """
    from oloproof.cli.bundling import verify_address

    return verify_address(bundle, json)


def register(app: Typer) -> None:
    for command in (export, push, verify):
        app.command()(command)
