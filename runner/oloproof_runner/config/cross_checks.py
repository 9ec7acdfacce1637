"""Checks that involve several parts of a project, each of which is valid by itself."""

import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from oloproof_gatekeeper.observations import MetricKind, MetricSpec
from oloproof_runner.config.cost_checks import cost_problems
from oloproof_runner.config.document import Where
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.policy import (
    PolicyDraft,
    metric_problems,
    scope_problems,
    upper_limit_problems,
)
from oloproof_runner.config.slices import parse_slice
from oloproof_runner.config.unfilled_placeholders import unfilled_problems
from oloproof_runner.dataset.files import display_path, similar_file
from oloproof_runner.errors import Problem, did_you_mean
from oloproof_runner.evaluators.base import Evaluator
from oloproof_runner.evaluators.custom import PythonEvaluator
from oloproof_runner.evaluators.text_base import TextEvaluator
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.systems.kind import AnswerSource, SystemKind
from oloproof_runner.values import env_variables


def cross_problems(draft: ConfigDraft, policy: PolicyDraft, *, imported: bool) -> Iterator[Problem]:
    """Yield the conflicts between the config's sections and the policy.

    Until the user's code is `imported`, anything that a decorator may still declare is skipped.
    """
    yield from _repeated_names(draft)
    yield from unfilled_problems(draft)
    yield from cost_problems(draft)
    names_known = imported or all(
        not isinstance(e, PythonEvaluator) or "criterion" in e.model_fields_set
        for e in draft.evaluators
    )
    if names_known:
        yield from _metric_criteria(draft)
    yield from _slices(draft)
    kind = draft.system.kind if draft.system else None
    if kind and (imported or not kind.decorator_declares_artifacts):
        yield from _undeclared_artifacts(draft, kind)
    # A recording's replicates are known once its file is read.
    if imported or not (kind and kind.source is AnswerSource.RECORDING):
        yield from _too_few_trials(draft)
    specs: dict[str, MetricSpec | None] = {m.id: m.spec() for m in draft.metrics if m}
    for evaluator in draft.evaluators:
        if evaluator and (spec := evaluator.metric()):
            type_unknown = not imported and isinstance(evaluator, PythonEvaluator)
            specs[spec.id] = None if type_unknown and not evaluator.gives_scores else spec
    all_known = names_known and None not in (*draft.evaluators, *draft.metrics)
    yield from metric_problems(policy, specs, all_known=all_known)
    texts = {one.criterion: dict(one) for one in draft.evaluators if isinstance(one, TextEvaluator)}
    yield from upper_limit_problems(policy, specs, texts)
    if None not in draft.slices:
        yield from scope_problems(policy, [declared for declared in draft.slices if declared])


def _repeated_names(draft: ConfigDraft) -> Iterator[Problem]:
    named: list[tuple[Where, str]] = [
        *(
            (("evaluators", i, "criterion"), e.criterion)
            for i, e in enumerate(draft.evaluators)
            if e
        ),
        *((("metrics", i, "id"), m.id) for i, m in enumerate(draft.metrics) if m),
    ]
    first: dict[str, Where] = {}
    for where, name in named:
        earlier = first.setdefault(name, where)
        if earlier != where:
            message = f"{name!r} already names {earlier[0]}[{earlier[1]}]"
            yield draft.document.problem(where, message, "Give each metric a name of its own.")
        elif name.startswith("measured:"):
            message = "names that start with measured: are reserved"
            yield draft.document.problem(where, message, "Choose another name.")


def _metric_criteria(draft: ConfigDraft) -> Iterator[Problem]:
    evaluators = {evaluator.criterion: evaluator for evaluator in draft.evaluators if evaluator}
    for index, metric in enumerate(draft.metrics):
        if metric is None or (spec := metric.spec()).source != "judgment":
            continue
        for position, criterion in enumerate(spec.series):
            key = ("criteria", position) if hasattr(metric, "criteria") else ("criterion",)
            where: Where = ("metrics", index, *(("source",) if spec.k else key))
            if criterion in evaluators:
                if mismatch := _type_mismatch(spec.kind, evaluators[criterion]):
                    yield draft.document.problem(where, *mismatch)
            elif None not in draft.evaluators:
                message = f"no evaluator has the criterion {criterion!r}"
                yield draft.document.problem(where, message, did_you_mean(criterion, evaluators))


def _too_few_trials(draft: ConfigDraft) -> Iterator[Problem]:
    for index, metric in enumerate(draft.metrics):
        if metric and (k := metric.spec().k or 1) > draft.replicates:
            message = f"needs {k} trials of each case, but the run has {draft.replicates}"
            advice = f"Lower k, or give each case {k} trials: by `replicates`, or as recorded rows."
            yield draft.document.problem(("metrics", index, "k"), message, advice)


def _type_mismatch(kind: MetricKind, evaluator: Evaluator) -> tuple[str, str] | None:
    name = evaluator.criterion
    if kind.is_ranking and evaluator.metric() is not None:
        return f"{name!r} records no ranking scores", "Name a predictive_ranking evaluator."
    if kind.is_rate and evaluator.gives_scores:
        return f"{name!r} gives scores, not pass or fail", "Name an evaluator that passes or fails."
    return None


def _slices(draft: ConfigDraft) -> Iterator[Problem]:
    seen = set()
    for index, declaration in enumerate(draft.slices):
        if declaration is None:
            continue
        if declaration in seen:
            yield draft.document.problem(("slices", index), "is listed twice", "Remove one.")
        seen.add(declaration)
        try:
            parse_slice(declaration)
        except ValueError as error:
            yield draft.document.problem_from_text(("slices", index), str(error))


def _undeclared_artifacts(draft: ConfigDraft, system: SystemKind[Any]) -> Iterator[Problem]:
    kinds = {artifact_kind(kind) for kind in system.artifact_kinds}
    key = system.artifacts_key
    for index, evaluator in enumerate(draft.evaluators):
        for kind in evaluator.needs_artifacts if evaluator else ():
            if kind not in kinds:
                message = f"reads the artifact {kind}, which the system does not declare"
                yield draft.document.problem(("evaluators", index), message, f"Add it to {key}.")


def absent_file(draft: ConfigDraft, where: Where, path: Path) -> Problem | None:
    try:
        path.stat()
    except (OSError, ValueError):
        advice = similar_file(path) or "Paths are relative to this file's folder."
        return draft.document.problem(where, f"there is no file {display_path(path)}", advice)
    return None


def system_problems(
    draft: ConfigDraft, root: Path, environ: Mapping[str, str] | None
) -> Iterator[Problem]:
    """Yield a problem for each missing file of the system and, with `environ`, unset variable."""
    system, document = draft.system, draft.document
    if system is None:
        return
    kind = system.kind
    for option, name in kind.files().items():
        if problem := absent_file(draft, ("system", kind.key, *option), root / name):
            yield problem
    for index, pattern in enumerate(system.code_paths):
        # Unlike Path.glob, this takes an absolute pattern too.
        matches = glob.iglob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
        if "\0" in pattern or not (os.path.lexists(root / pattern) or any(matches)):
            advice = "Globs are relative to this file's folder, such as prompts/**/*.txt."
            yield document.problem(("system", "code_paths", index), "matches no file", advice)
    if environ is not None:
        version = kind.setting("version") or ""
        owner = ("system",) if version == system.version else ("system", kind.key)
        texts: list[tuple[Where, str]] = [((*owner, "version"), version)]
        texts += ((("system", kind.key, *option), text) for option, text in kind.variable_texts())
        for where, text in texts:
            for unset in env_variables.unset(text, environ):
                yield document.problem(where, unset.message, unset.suggestion)
