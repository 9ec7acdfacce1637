"""`oloproof check`: validates the project and tries one case."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.gate.preflight import Preflight


def check(
    case: Annotated[str | None, Option(metavar="ID", help="Try this case, not the first.")] = None,
    no_call: Annotated[
        bool, Option("--no-call", help="Load the files and the code, but call nothing.")
    ] = False,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    python: options.Python = None,
    json: options.Json = False,
    include_content: Annotated[
        bool, Option("--include-content", help="Print the answer and errors even in a log.")
    ] = False,
    throwaway_key: options.ThrowawayKey = False,
) -> int:
    """Validate the configuration and try one case. Stores nothing, and exits 0 or 2."""
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.preflight import preflight
    from oloproof.stdout import print_json

    context = ProjectContext(config, python, include_content=include_content, overrides=overrides)
    with context.detailed_errors():
        result = preflight(context, policy, case, call=not no_call)
    if json:
        print_json(result.document)
    else:
        _print(result)
    return int(result.document["exit_code"])


def _print(result: "Preflight") -> None:
    from oloproof.screen import Screen
    from oloproof_runner.values.excerpts import truncate

    screen, document, n_cases = Screen(), result.document, result.n_cases
    screen.line(f"The configuration is valid: {n_cases:,} cases for the {document['system']}.")
    if files := ", ".join(document["hashed"]):
        screen.line(f"Its results are reused until one of these changes: {truncate(files)}")
    if document["call"]["answered"]:
        answer = document["call"]["output_preview"] or "(--include-content prints it)"
        screen.line(f"On case {document['call']['case_id']} it answered {answer}")
        for one in document["evaluators"]:
            screen.line(f"{one['criterion']} ({one['type']}): {one['detail']}", indent=2)
    for line in document["decidable"]:
        screen.line(line)
    for note in document["notes"]:
        screen.line(("Note: ", "yellow"), note)
    for problem in document["problems"]:
        screen.line(("Problem: ", "bold red"), problem)
    if document["ok"]:
        screen.line(("Ready.", "bold green"), " Next: oloproof gate")
