"""Reads `release.yaml`, and converts it to the gatekeeper's ReleasePolicy."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.checks.request import require_fitting_rules
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import (
    GLOBAL,
    ComparisonRule,
    Direction,
    Fraction,
    IntervalThresholdRule,
    Name,
    ObservedCountRule,
    PolicyOptions,
    RegressionsRule,
    ReleasePolicy,
    Rule,
    flaws,
)
from oloproof_gatekeeper.vocabulary import DecisionState
from oloproof_runner.config.document import ConfigDocument, Where, raise_if_any
from oloproof_runner.config.slices import parse_slice, split_row_scope
from oloproof_runner.config.validation import Validator
from oloproof_runner.config.yaml_reader import read_yaml
from oloproof_runner.dataset.files import display_path
from oloproof_runner.errors import Problem, did_you_mean
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings

_RUN_RULES: dict[str, type[Rule]] = {
    "interval_threshold": IntervalThresholdRule,
    "observed_count": ObservedCountRule,
}


class RuleEntry(Model):
    """One condition that a release must meet."""

    id: Name
    metric: Name
    """An evaluator's criterion, or the id of an entry under `metrics`."""
    kind: (
        Literal[
            "interval_threshold",
            "observed_count",
            "superiority",
            "non_inferiority",
            "equivalence",
            "regressions",
        ]
        | None
    ) = None
    """Unset, it follows from min, max or max_failures."""
    min: float | None = None
    """Passes when the whole interval is at or above this."""
    max: float | None = None
    """Passes when the whole interval is at or below this."""
    max_failures: int | None = Field(default=None, ge=0)
    """Passes when failures plus missing cases number at most this."""
    max_regressions: int = Field(default=0, ge=0)
    """For regressions: how many cases may stop passing."""
    confirm: bool = True
    """For regressions: false skips the repeats, for a system that is deterministic."""
    margin: float | None = Field(default=None, gt=0)
    """For non_inferiority and equivalence, in the metric's unit."""
    direction: Direction | None = None
    """For comparisons: max when lower is better."""
    scope: Name = GLOBAL
    """The slice that the rule is about, such as slice/metadata.lang=pt."""
    min_support: int | None = Field(default=None, ge=1)
    """The fewest cases on which a rule on a slice decides."""
    max_missing_fraction: Fraction | None = None
    """If a larger fraction of the cases is missing, the evidence is insufficient."""
    judge_bias_bar: float | None = Field(default=None, gt=0, lt=2)
    requires_manual_review: bool = False
    """The rule's state is always MANUAL_REVIEW."""
    block_on: list[DecisionState] | None = None
    """The states in which this rule blocks. Unset: the policy's, less this rule's warn_on."""
    warn_on: list[DecisionState] | None = None
    """The states in which this rule only warns. Unset: the policy's, less this rule's block_on."""


class PolicyFile(PolicyOptions):
    """The rules of a release, and which of their decisions block it."""

    rules: list[RuleEntry] = Field(min_length=1)


@dataclass(frozen=True, slots=True)
class PolicyDraft:
    """The valid parts of a policy, so that an error in one rule does not hide the others."""

    document: ConfigDocument
    rules: Sequence[Rule | None] = ()
    policy: ReleasePolicy | None = None


def load_policy(path: Path, settings: Settings, run: Run | None = None) -> ReleasePolicy:
    """Read a policy, checked against a stored run's metrics and slices if one is given."""
    problems: list[Problem] = []
    draft = read_policy(path, settings, problems)
    if run:
        specs = {spec.id: spec for spec in run.metrics}
        problems += metric_problems(draft, specs)
        options = {one.criterion: one.options for one in run.evaluators}
        problems += upper_limit_problems(draft, specs, options)
        problems += scope_problems(draft, run.slices, of_stored_run=True)
    raise_if_any(problems)
    assert draft.policy is not None
    return draft.policy


def read_policy(path: Path, settings: Settings, problems: list[Problem]) -> PolicyDraft:
    with suppress(OSError, ValueError):
        if path.is_file() and not path.stat().st_size:
            advice = (
                f"The shell empties it even if `oloproof plan --suggest > {path.name}` is refused. "
                "Do what that command said and run it again, or delete the file, or restore it "
                "from git."
            )
            problems.append(Problem("the file is empty", display_path(path), 1, None, advice))
            return PolicyDraft(ConfigDocument())
    return draft_policy(read_yaml(path, settings, problems), problems)


def draft_policy(document: ConfigDocument | None, problems: list[Problem]) -> PolicyDraft:
    if document is None:
        return PolicyDraft(ConfigDocument())
    validator, known_problems = Validator(document, problems), len(problems)
    _, parts = validator.build(PolicyFile, document.value)
    entries = parts.pop("rules", None)
    rules = [
        _rule(entry, validator, ("rules", index)) if isinstance(entry, RuleEntry) else None
        for index, entry in enumerate(entries if isinstance(entries, list) else ())
    ]
    options = _valid_options(parts)
    problems += _contradictions(document, options, rules, parts)
    if len(problems) > known_problems:
        return PolicyDraft(document, rules)
    return PolicyDraft(document, rules, ReleasePolicy.model_validate(parts | {"rules": rules}))


def _valid_options(parts: dict[str, Any]) -> PolicyOptions:
    """Return the options that are valid by themselves, so that they can be checked together."""
    valid = {}
    for key, value in parts.items():
        try:
            PolicyOptions.model_validate({key: value})
        except ValueError:
            continue
        valid[key] = value
    return PolicyOptions.model_validate(valid)


def _contradictions(
    document: ConfigDocument,
    options: PolicyOptions,
    rules: list[Rule | None],
    parts: dict[str, Any],
) -> Iterator[Problem]:
    indexes = [index for index, rule in enumerate(rules) if rule]
    invalid = parts.keys() - options.model_fields_set
    for where, text in flaws(options, [rule for rule in rules if rule]):
        # These only follow from a problem that is already reported.
        if (
            (where[0] == "families" and len(indexes) < len(rules))
            or (where[0] == "warn_on" and "block_on" in invalid)
            or (where[-1] == "scope" and "families" in invalid)
        ):
            continue
        if where[0] == "rules":
            where = ("rules", indexes[int(where[1])], *where[2:])
        yield document.problem_from_text(where, text)


def _rule(entry: RuleEntry, validator: Validator, where: Where) -> Rule | None:
    given = entry.model_dump(exclude_defaults=True)
    # Even at its default, such a key shows which kind of rule was meant.
    given |= entry.model_dump(include={"max_regressions", "confirm"}, exclude_unset=True)
    limits = [key for key in ("min", "max", "max_failures") if key in given]
    if entry.kind in (None, *_RUN_RULES) and len(limits) != 1:
        message = f"has {' and '.join(limits)}" if limits else "sets no limit"
        advice = "Give it exactly one of min, max and max_failures; two limits take two rules."
        if not limits and "margin" in given:
            advice = "For a comparison, add kind: non_inferiority or kind: equivalence."
        if not limits and given.keys() & {"max_regressions", "confirm"}:
            advice = "To count the cases that stop passing, add kind: regressions."
        validator.report(where, f"the rule {message}", advice)
        return None
    kind = entry.kind or ("observed_count" if "max_failures" in given else "interval_threshold")
    model: type[Rule] = (
        RegressionsRule if kind == "regressions" else _RUN_RULES.get(kind, ComparisonRule)
    )
    allowed = set(model.model_fields)
    if model is IntervalThresholdRule:
        allowed = allowed - {"direction"} | {"min", "max"}
    if misplaced := [key for key in given if key not in allowed]:
        for key in misplaced:
            validator.report(
                (*where, key), f"does not apply to a rule of kind {kind}", "Remove it."
            )
        return None
    if model is IntervalThresholdRule:
        given |= {"direction": limits[0], "threshold": given.pop(limits[0])}
    return validator.build(model, given | {"kind": kind}, where)[0]


def metric_problems(
    draft: PolicyDraft, metrics: Mapping[str, MetricSpec | None], *, all_known: bool = True
) -> Iterator[Problem]:
    """Check each rule against its metric. None marks a metric known only by its id."""
    for index, rule in enumerate(draft.rules):
        where: Where = ("rules", index)
        if rule is None:
            continue
        if rule.metric not in metrics and all_known:
            message = f"no evaluator or metric gives {rule.metric!r}"
            advice = did_you_mean(rule.metric, metrics) if metrics else "Add it under `metrics`."
            yield draft.document.problem((*where, "metric"), message, advice)
        elif (spec := metrics.get(rule.metric)) and (mismatch := _metric_mismatch(rule, spec)):
            yield draft.document.problem_from_text((*where, mismatch[0]), mismatch[1])


def upper_limit_problems(
    draft: PolicyDraft,
    metrics: Mapping[str, MetricSpec | None],
    options: Mapping[str, Mapping[str, Any]],
) -> Iterator[Problem]:
    """Refuse an upper limit that unreadable outputs would meet. `options` goes by criterion."""
    for index, rule in enumerate(draft.rules):
        spec = metrics.get(rule.metric) if rule else None
        if not (spec and spec.source == "judgment" and getattr(rule, "direction", None) == "max"):
            continue
        for name in spec.series:
            if key := next(filter(options.get(name, {}).get, ("parse", "extract")), None):
                message = (
                    f"an output that `{key}` cannot read lowers {name!r}, "
                    "so it would help to meet this upper limit"
                )
                advice = "Set a lower limit on `type: regex` with `pass_if: no_match` instead."
                yield draft.document.problem(("rules", index), message, advice)


def _metric_mismatch(rule: Rule, spec: MetricSpec) -> tuple[str, str] | None:
    """Return the key and the message if the rule does not apply to its metric."""
    as_fraction = "write a share as a fraction, such as 0.05 for 5%"
    is_fraction = spec.kind.is_rate or spec.kind.is_ranking
    if isinstance(rule, ComparisonRule) and is_fraction and (rule.margin or 0) >= 1:
        return "margin", f"any change in {spec.id!r} fits within {rule.margin:g}; {as_fraction}"
    try:
        require_fitting_rules([rule], [spec])
    except UnanswerableError as error:
        if isinstance(rule, IntervalThresholdRule):
            return rule.direction, f"{error}; {as_fraction}"
        return "metric", str(error)
    return None


def scope_problems(
    draft: PolicyDraft, slices: Sequence[str], *, of_stored_run: bool = False
) -> Iterator[Problem]:
    for index, rule in enumerate(draft.rules):
        if rule is None or rule.scope == GLOBAL or split_row_scope(rule.scope):
            continue
        if not any(rule.scope.startswith(f"slice/{declared}=") for declared in slices):
            message = f"{rule.scope!r} is neither a metadata scope nor that of a declared slice"
            advice = _way_to_a_scope(rule.scope, slices, of_stored_run)
            yield draft.document.problem(("rules", index, "scope"), message, advice)


def _way_to_a_scope(scope: str, slices: Sequence[str], of_stored_run: bool) -> str:
    declaration, equals, value = scope.removeprefix("slice/").partition("=")
    close = get_close_matches(declaration, [*slices], n=1, cutoff=0.9)
    of_rows = declaration if declaration.startswith("metadata.") else f"metadata.{declaration}"
    if close or of_rows in (*slices, declaration):
        meant = close[0] if close else of_rows
        return f"Write slice/{meant}={value if equals else '<value>'}."
    try:
        parse_slice(declaration)
    except ValueError:
        forms = " or ".join(f"slice/{one}=<value>" for one in [*slices, "metadata.<key>"])
        return f"Write {forms}."
    then = ", and run the suite again" if of_stored_run else ""
    return f"In oloproof.yaml, write `slices: [{', '.join([*slices, declaration])}]`{then}."
