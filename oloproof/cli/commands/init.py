"""`oloproof init`: writes a new project."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from oloproof.cli import options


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
        Literal["github"] | None,
        Option(metavar="github", help="Add a CI workflow, to a new project or an existing one."),
    ] = None,
    action: Annotated[
        str | None,
        Option(metavar="OWNER/REPO@REF", help="Your copy of the Action, for the workflow."),
    ] = None,
    agent: Annotated[
        bool,
        Option("--agent", help="Add guidance for coding agents. Used alone, writes no project."),
    ] = False,
) -> None:
    """Create a small project that is ready to run. Never overwrites a file."""
    from oloproof import scaffold
    from oloproof.ci.workflow import PLACEHOLDER, workflow_file
    from oloproof.screen import Screen
    from oloproof_runner.errors import ConfigError

    screen = Screen()
    if example == "list":
        screen.table(["", ""], scaffold.examples().items(), indent=0)
        return
    if action is not None and ci is None:
        raise ConfigError("--action needs --ci github")
    exists = (path / options.CONFIG).exists()
    only_extras = not (example or system or advisory) and (exists if ci else agent)
    files = workflow_file(path, PLACEHOLDER if action is None else action) if ci else {}
    if agent:
        files |= scaffold.agent_files(path)
    if not only_extras:
        files = scaffold.project_files(path, example, system, advisory=advisory) | files
    written = scaffold.write_new(path, files)
    screen.line(f"Wrote {', '.join(written)}." if written else "The files are already there.")
    if agent and "AGENTS.md" not in files:
        screen.line(f"AGENTS.md was left as it is. It should say: {scaffold.AGENT_POINTER}")
    if ci and action is None:
        screen.line(f"In the workflow, replace {PLACEHOLDER} with your copy of the Action.")
    if only_extras:
        if ci:
            screen.line("Next: commit the workflow and open a pull request.")
    elif system:
        screen.line("Put your own cases in data/example.jsonl, then try one: oloproof check")
    else:
        if example == "http":
            screen.line(f"In another terminal, start its endpoint: python3 {path / 'server.py'}")
        screen.line("Next: ", "" if path == Path() else f"cd {path} && ", "oloproof gate")
