"""`login`, `runner keygen`, and the `workspace` commands that administer one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.cli.workspace_admin import ProjectDesk


def _group(about: str) -> Typer:
    return Typer(help=about, rich_markup_mode=None)


workspace = _group("Administer the workspace that you are logged in to.")
tokens = _group("Issue, list and revoke tokens.")
projects = _group("Set the terms on which a project's runs are decided.")
policies = _group("Set the workspace's own copy of a project's policy.")
runners = _group("Register the keys of the machines whose runs count.")
runner = _group("Make the key with which a machine signs its runs.")

ProjectName = Annotated[
    str | None, Option("--project", metavar="NAME", help="Default: the config's project.")
]
Limit = Annotated[str | None, Option(metavar="N|none")]


def register(app: Typer) -> None:
    app.command()(login)
    app.add_typer(workspace, name="workspace")
    app.add_typer(runner, name="runner")


for _name, _commands in (
    ("token", tokens),
    ("project", projects),
    ("policy", policies),
    ("runner", runners),
):
    workspace.add_typer(_commands, name=_name)


def _desk(project: str | None, config: Path, as_json: bool) -> "ProjectDesk":
    from oloproof.cli.workspace_admin import ProjectDesk

    return ProjectDesk(project, config, as_json)


def login(
    url: Annotated[str, Option("--url", help="The workspace's address.")],
    token_stdin: Annotated[
        bool, Option("--token-stdin", help="Read the token from standard input, and do not ask.")
    ] = False,
    # Accepted so that existing workflows keep running. No browser is ever opened.
    no_browser: Annotated[bool, Option("--no-browser", hidden=True)] = False,
) -> None:
    """Check a token against a workspace, and keep both for later commands."""
    from oloproof.cli.workspace_login import log_in

    log_in(url, token_stdin)


@runner.command()
def keygen(
    out: Annotated[Path, Option("--out", metavar="FILE", help="A new file for the private key.")],
) -> None:
    """Write an Ed25519 private key for OLOPROOF_RUNNER_KEY, and print the public one."""
    from oloproof.bundles.signatures import generate_key
    from oloproof.stdout import print_text

    print_text(generate_key(out))


@tokens.command()
def issue(
    name: Annotated[str, Argument(help="Whose it is. Pushes and labels carry this name.")],
    role: Annotated[Literal["admin", "pusher", "reviewer", "worker"], Option("--role")],
    project: Annotated[
        list[str] | None, Option("--project", metavar="NAME", help="Repeat it for several.")
    ] = None,
    all_projects: Annotated[bool, Option("--all-projects", help="Also future ones.")] = False,
    json: options.Json = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    from oloproof.cli.workspace_admin import issue_token

    issue_token(name, role, project, all_projects, json)


@tokens.command("list")
def list_tokens(json: options.Json = False) -> None:
    """List the issued tokens, without their secrets."""
    from oloproof.cli.workspace_admin import print_tokens

    print_tokens(json)


@tokens.command()
def revoke(token_id: Annotated[str, Argument(metavar="ID")]) -> None:
    """Revoke a token, and every sign-in made with it."""
    from oloproof.cli.workspace_admin import revoke_token

    revoke_token(token_id)


@projects.command("list")
def list_projects(json: options.Json = False) -> None:
    """List the projects that your token is for."""
    from oloproof.cli.workspace_admin import print_projects

    print_projects(json)


@projects.command()
def show(
    project: ProjectName = None, config: options.Config = options.CONFIG, json: options.Json = False
) -> None:
    """Show a project's policy, pin, runners and quota."""
    _desk(project, config, json).send("GET")


@projects.command("set")
def set_terms(
    require_runners: Annotated[
        bool | None,
        Option("--require-runners/--any-runner", help="Count only registered runners' runs."),
    ] = None,
    forbid_reuse: Annotated[
        bool | None,
        Option("--forbid-reuse/--allow-reuse", help="Count only runs that reused no result."),
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="RUN|none", help="Compare every run with this pushed run.")
    ] = None,
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Change which runs count and what they are compared with, and decide them again."""
    _desk(project, config, json).set_terms(require_runners, forbid_reuse, baseline)


@projects.command()
def pin(
    run: options.RunReference,
    any_suite: Annotated[bool, Option("--any-suite", help="Let the cases change.")] = False,
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Decide only runs with the cases, evaluators and metrics of this pushed run."""
    desk = _desk(project, config, json)
    desk.send("PUT", "pin", body={"run_id": desk.run_id(run), "any_suite": any_suite})


@projects.command()
def unpin(
    project: ProjectName = None, config: options.Config = options.CONFIG, json: options.Json = False
) -> None:
    """Let each run choose its own cases, evaluators and metrics."""
    _desk(project, config, json).send("DELETE", "pin")


@policies.command("set")
def set_policy(
    file: Annotated[Path, Argument(help="A release.yaml.")],
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Give a project its policy, and decide its runs again."""
    _desk(project, config, json).set_policy(file)


@workspace.command()
def quota(
    max_cases: Limit = None,
    max_concurrent_jobs: Limit = None,
    max_spend_usd: Limit = None,
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Limit a project's managed jobs. A limit that is not given stays as it is."""
    _desk(project, config, json).set_quota(
        max_cases=max_cases, max_concurrent_jobs=max_concurrent_jobs, max_spend_usd=max_spend_usd
    )


@runners.command()
def add(
    name: str,
    public_key: Annotated[str, Argument(help="What `oloproof runner keygen` printed.")],
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Register a runner with a project."""
    _desk(project, config, json).add_runner(name, public_key)


@runners.command()
def remove(
    name: str,
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> None:
    """Remove a runner. What it signed no longer counts as signed."""
    _desk(project, config, json).send("DELETE", "runners", name)


@workspace.command()
def decision(
    run: options.RunReference = "latest",
    project: ProjectName = None,
    config: options.Config = options.CONFIG,
    json: options.Json = False,
) -> int:
    """Print the workspace's present decision on a pushed run, and exit by it."""
    return _desk(project, config, json).decision(run)
