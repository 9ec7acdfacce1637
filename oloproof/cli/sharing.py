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
    evaluator: Annotated[
        bool, Option("--evaluator", help="ID is an evaluator's version or criterion.")
    ] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> None:
    """Write a run or a comparison, with all its content, as a bundle, and print the folder."""
    from oloproof.cli.bundling import export_subject, export_version
    from oloproof.cli.context import CommandContext

    write = export_version if evaluator else export_subject
    write(CommandContext(config), subject, output, policy, json)


def push(
    subject: Subject = "latest",
    to: Annotated[
        str | None,
        Option("--to", metavar="TARGET", help="s3://bucket/prefix or a folder, not the workspace."),
    ] = None,
    gate: Annotated[bool, Option("--gate", help="Exit by the workspace's decision.")] = False,
    allow_stale: options.AllowStale = False,
    comparison: Annotated[
        bool, Option("--comparison", help="Read ID only as a comparison's. Both runs are sent.")
    ] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> int:
    """Send a run, with no content but what `egress:` lists, to the workspace or to --to.

    Exits 0 once the run is stored. The workspace decides it again, on its own policy.
    """
    from oloproof.cli.bundling import Parcel, push_to_target, push_to_workspace
    from oloproof.cli.context import CommandContext
    from oloproof_runner.errors import ConfigError

    parcel = Parcel(CommandContext(config), subject, comparison, policy)
    if to is None:
        code = push_to_workspace(parcel, json, needs_current=gate and not allow_stale)
        return code if gate else 0
    if gate:
        raise ConfigError("--gate exits by a workspace's decision, and --to sends to none")
    push_to_target(parcel, to, json)
    return 0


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
    from oloproof.cli.verify import verify_address

    return verify_address(bundle, json)


def register(app: Typer) -> None:
    for command in (export, push, verify):
        app.command()(command)
