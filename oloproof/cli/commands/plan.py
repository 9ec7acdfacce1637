"""`oloproof plan`: says what a suite can decide, and what would decide the remaining rules."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from oloproof.cli import options

if TYPE_CHECKING:
    from oloproof.decisions.result import GateResult
    from oloproof.gate.context import ProjectContext


def plan(
    subject: Annotated[
        str | None,
        Argument(
            metavar="[ID]",
            help="A run or a comparison with undecided rules, or the run to suggest from.",
        ),
    ] = None,
    suggest: Annotated[
        bool,
        Option("--suggest", help="Print a first policy that the latest whole run passes, as YAML."),
    ] = False,
    # Accepted so that existing scripts keep running. The id already shows whether it is a run's.
    run: Annotated[bool, Option("--run", hidden=True)] = False,
    config: options.Config = options.CONFIG,
    overrides: options.Set = None,
    policy: options.Policy = None,
    python: options.Python = None,
    json: options.Json = False,
) -> None:
    """Show what each rule can decide at this suite size, or what would decide a run's rules."""
    from oloproof.gate.context import ProjectContext
    from oloproof.gate.estimates import outlook_lines, plan_suite
    from oloproof.gate.stored_results import find_reported, result_of
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_runner.errors import ConfigError

    context = ProjectContext(config, python, overrides=overrides)
    if suggest:
        if json or policy:
            raise ConfigError(
                "--suggest prints a new policy as YAML; leave out --json and --policy"
            )
        _print_suggestion(context, subject)
        return
    if subject is not None:
        _print_undecided(result_of(context, find_reported(context, subject), policy), json)
        return
    outlook = plan_suite(context, policy)
    if json and outlook:
        print_json(outlook.model_dump(mode="json"))
    else:
        Screen().lines("\n".join(outlook_lines(outlook)))


def _print_suggestion(context: "ProjectContext", run: str | None) -> None:
    from oloproof.gate.context import import_statistics

    import_statistics()
    from oloproof.gate.suggest.workflow import suggest_policy
    from oloproof.screen import Screen
    from oloproof.stdout import print_text

    suggestion = suggest_policy(context, run)
    print_text(suggestion.text)
    for warning in suggestion.warnings:
        Screen(sys.stderr).line(f"Warning: {warning}")


def _print_undecided(result: "GateResult", as_json: bool) -> None:
    from oloproof.gate.estimates import undecided_rules
    from oloproof.screen import Screen
    from oloproof.stdout import print_json
    from oloproof_gatekeeper.text import plural

    run, rules = result.candidate.run, undecided_rules(result)
    if as_json:
        documents = [
            {"rule_id": decision.rule_id, "metric": decision.metric, "state": decision.state}
            | advice.model_dump()
            | {"price": cost and cost.model_dump(), "price_display": cost and cost.words()}
            for decision, advice, cost in rules
        ]
        undecided = [rule.decision.rule_id for rule in rules]
        summary = {"subject": run.id, "observed_cases": run.n_cases, "undecided": undecided}
        print_json(summary | {"rules": documents})
        return
    screen = Screen()
    screen.line(f"{run.id} leaves {plural(len(rules), 'rule')} undecided.")
    for decision, advice, cost in rules:
        screen.line((decision.rule_id, "bold"), f": {advice.line}", indent=2)
        if cost:
            screen.line(f"That is about {cost.words()}, one call at a time.", indent=4)
