"""`oloproof push`: sends a redacted run to the workspace, to S3 or to a folder."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.decisions.result import GateResult
    from oloproof.gate.context import ProjectContext


def push(
    subject: options.Subject = "latest",
    to: Annotated[
        str | None,
        Option("--to", metavar="TARGET", help="Push to s3://bucket/prefix or a folder instead."),
    ] = None,
    gate: Annotated[bool, Option("--gate", help="Exit with the workspace's exit code.")] = False,
    allow_stale: options.AllowStale = False,
    comparison: Annotated[
        bool, Option("--comparison", help="Read ID as a comparison, and send both runs.")
    ] = False,
    config: options.Config = options.CONFIG,
    policy: options.Policy = None,
    json: options.Json = False,
) -> int:
    """Send a run to the workspace or to --to, with only the content that `egress:` lists.

    Exits 0 once the run is stored. The workspace decides it again with its own policy.
    """
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.stored_results import find_comparison, find_reported, result_of
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(config)

    def load() -> "GateResult":
        if comparison:
            return result_of(context, find_comparison(context, subject), policy)
        return result_of(context, find_reported(context, context.require_own_run(subject)), policy)

    if to is None:
        code = _push_to_workspace(context, load, json, check_stale=gate and not allow_stale)
        return code if gate else 0
    if gate:
        raise ConfigError("--gate needs a workspace's decision, so it cannot be used with --to")
    _push_to_target(load, to, json)
    return 0


def _push_to_target(load: Callable[[], "GateResult"], target: str, as_json: bool) -> None:
    from oloproof.bundles.push import check_target, push
    from oloproof.stdout import print_json, print_text

    check_target(target)
    # This push may be the retry of the one that failed.
    result = replace(load(), undelivered=())
    address, run = push(result, target), result.candidate.run
    if as_json:
        print_json({"bundle": address, "run_id": run.id, "egress": sorted(set(run.egress_to.push))})
    else:
        print_text(address)


def _push_to_workspace(
    context: "ProjectContext", load: Callable[[], "GateResult"], as_json: bool, *, check_stale: bool
) -> int:
    """Return the exit code of the workspace's decision."""
    from oloproof.cli.workspace_output import print_decision
    from oloproof.workspace.client import WorkspaceClient
    from oloproof.workspace.push import push, withheld_as_stale

    elsewhere = "To push elsewhere, add --to s3://bucket/prefix or --to FOLDER."
    client, result = WorkspaceClient.saved(context.settings, elsewhere), load()
    summary = push(client, result)
    if check_stale and (stale := context.decider.staleness(result.candidate)):
        summary = withheld_as_stale(summary, stale)
    sent = sorted(set(result.candidate.run.egress_to.workspace))
    print_decision(summary, client.url, as_json, egress=sent)
    return summary.verdict.exit_code
