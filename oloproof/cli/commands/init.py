"""`oloproof init`: writes a new project."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.screen import Screen


def init(
    path: Annotated[Path, Argument(help="The project's folder.")] = Path(),
    example: Annotated[
        str | None, Option(metavar="NAME", help="Start from an example. `list` shows them all.")
    ] = None,
    system: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Use this function as the system.")
    ] = None,
    advisory: Annotated[
        bool, Option("--advisory", help="Write a policy that warns and never blocks.")
    ] = False,
    ci: Annotated[
        Literal["github", "gitlab"] | None,
        Option(metavar="NAME", help="Add a github or gitlab pipeline for the folder's projects."),
    ] = None,
    action: Annotated[
        str | None,
        Option(metavar="OWNER/REPO@REF", help="Your copy of the Action, for the workflow."),
    ] = None,
    bucket: Annotated[
        str | None, Option(metavar="s3://BUCKET/PREFIX", help="Where the workflow pushes evidence.")
    ] = None,
    workspace: Annotated[
        str | None, Option(metavar="URL", help="The workspace that the workflow reports to.")
    ] = None,
    paths: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Gate only changes to the project or to these. Repeatable."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Pass this secret to the app as a variable. Repeatable."),
    ] = None,
    agent: Annotated[
        bool,
        Option("--agent", help="Add guidance for coding agents. Used alone, writes no project."),
    ] = False,
) -> None:
    """Create a small project that is ready to run. Never overwrites a file."""
    from oloproof import scaffold
    from oloproof.screen import Screen
    from oloproof_runner.errors import ConfigError

    screen = Screen()
    if example == "list":
        screen.table(["", ""], scaffold.examples().items(), indent=0)
        return
    for_ci = {
        "--action": action,
        "--bucket": bucket,
        "--workspace": workspace,
        "--paths": paths,
        "--secret": secret,
    }
    for option, value in for_ci.items():
        needs = ["github"] if option in ("--action", "--secret") else ["github", "gitlab"]
        if value is not None and ci not in needs:
            raise ConfigError(f"{option} needs --ci {' or '.join(needs)}")
    files: dict[str, str] = {}
    ci_steps: list[str] = []
    exists = (path / options.CONFIG).exists()
    if ci == "github":
        from oloproof.ci.github_setup import set_up_github
        from oloproof.ci.project_setup import ProjectSetup
        from oloproof.ci.workflow import PLACEHOLDER, Workflows

        uses = PLACEHOLDER if action is None else action
        asked = Workflows(ProjectSetup.of(path), uses, bucket, workspace, paths or (), secret or ())
        setup = set_up_github(asked, is_project=bool(exists or example or system or advisory))
        files, ci_steps, exists = setup.files, setup.next_steps, exists or setup.found_projects
    elif ci == "gitlab":
        from oloproof.ci.gitlab_pipeline import GitLabPipeline
        from oloproof.ci.project_setup import ProjectSetup

        is_project = bool(exists or example or system or advisory)
        made = GitLabPipeline(ProjectSetup.of(path), is_project, bucket, workspace, paths or ())
        files, ci_steps, exists = made.files(), [*made.next_steps()], exists or made.found_projects
    only_extras = not (example or system or advisory) and (exists if ci else agent)
    if agent:
        files |= scaffold.agent_files(path)
    if not only_extras:
        files = scaffold.project_files(path, example, system, advisory=advisory) | files
    written = scaffold.write_new(path, files)
    screen.line(f"Wrote {', '.join(written)}." if written else "The files are already there.")
    if agent and "AGENTS.md" not in files:
        screen.line(f"AGENTS.md was left as it is. It should say: {scaffold.AGENT_POINTER}")
    if ci:
        screen.line(_policy_step(path))
    for step in ci_steps:
        screen.line(step)
    if not only_extras:
        _print_next_step(screen, path, example, system)


def _policy_step(path: Path) -> str:
    from oloproof_runner.config.project import POLICY_NAME, SUGGEST_A_POLICY

    # A refused `> release.yaml` would empty a policy that works.
    replace = (
        f"`oloproof run`, then `oloproof plan --suggest > new.yaml && mv new.yaml {POLICY_NAME}`"
    )
    if not (path / options.CONFIG).exists():
        return f"For a policy that fits a project's suite, run {replace} in its folder."
    where = "" if path == Path() else f" in {path}"
    if (path / POLICY_NAME).exists():
        return f"To replace {POLICY_NAME} with one that fits your own suite, run {replace}{where}."
    return f"The gate needs a policy, and there is none yet: run {SUGGEST_A_POLICY}{where}."


def _print_next_step(screen: "Screen", path: Path, example: str | None, system: str | None) -> None:
    if system:
        screen.line("Put your own cases in data/example.jsonl, then try one: oloproof check")
        screen.line("For cases that you already have, set `dataset` and `columns` in the config.")
    else:
        if example == "http":
            screen.line(f"In another terminal, start its endpoint: python3 {path / 'server.py'}")
        elif example == "chat":
            screen.line("Set OPENAI_API_KEY, or name another provider in oloproof.yaml.")
        screen.line("Next: ", "" if path == Path() else f"cd {path} && ", "oloproof gate")
