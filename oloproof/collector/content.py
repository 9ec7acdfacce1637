"""Reads the case that a reviewer is shown: what the judge read, without the judge's verdict."""

import json
from typing import Any

from oloproof.labels.view import instructions, views_of
from oloproof.screen import visible
from oloproof.workspace.review.case_tokens import CaseToken
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.dataset.suite import encode
from oloproof_runner.egress import Egress
from oloproof_runner.engine.scoring import possible_keys
from oloproof_runner.evaluators.case import Case
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.store import CaseResult, NoSuchRunError, Store
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError

_COLLECT_THERE = "run `oloproof collect` where the run was made"
_SHOWN = {Egress.RAW_INPUTS, Egress.RAW_OUTPUTS, Egress.ARTIFACTS, Egress.SYSTEM_CONFIG}


class Content(Model):
    standard: str | None
    """The rubric or the question."""
    parts: dict[str, str]
    """The case's parts as text, since a browser would round large numbers and reorder keys."""


def read_content(store: Store, token: CaseToken) -> Content:
    absent = HttpError(404, f"this store lacks {token.run_id}; {_COLLECT_THERE}")
    try:
        stored = store.run(token.run_id)
    except NoSuchRunError:
        raise absent from None
    run = stored.run
    evaluator = next((one for one in run.evaluators if one.criterion == token.criterion), None)
    if evaluator is None or (run.id, run.project) != (token.run_id, token.project):
        raise absent
    if _is_meant_for_others(store, run):
        why = "came from a bundle, and its `egress:` withholds its content from `workspace`"
        raise HttpError(404, f"{run.id} {why}; {_COLLECT_THERE}")
    position, replicate = divmod(token.slot, run.replicates)
    result = next((one for one in stored.results([position]) if one.replicate == replicate), None)
    if result and result.execution and None in (result.case.row_json, result.execution.output_json):
        raise HttpError(404, f"{run.id} is redacted in this store; {_COLLECT_THERE}")
    if result is None or not _was_judged(result, evaluator, token):
        raise HttpError(409, "the case in this store is not the one that was judged")
    view = next(o for o in views_of(stored, evaluator, [position]) if o.output.slot == token.slot)
    rubric = instructions(evaluator)
    return Content(
        standard=_text(rubric) if rubric else None,
        parts={
            title: _text(value)
            for title, value in view.content.items()
            if value is not None or title == "output"
        },
    )


def _is_meant_for_others(store: Store, run: Run) -> bool:
    """Whether the run was fetched, and may hold content that only another destination was given."""
    only_for_others = run.egress_to.anywhere.difference(run.egress_to.workspace)
    return bool(only_for_others & _SHOWN) and run.id in store.fetched_ids()


def _was_judged(result: CaseResult, evaluator: EvaluatorRecord, token: CaseToken) -> bool:
    """Whether the stored content is what was judged. Stored digests cannot prove that."""
    if result.execution is None:
        return False
    case = jsontext.short_key(jsontext.canonical(encode(result.scenario)))
    # No push holds a judgment's key, but the workspace has those of runs from format 1.
    judgment = result.judgments.get(evaluator.criterion)
    keys = {token.judged, judgment.key if judgment else None} - {None}
    possible = possible_keys(evaluator, Case.of(result.scenario, result.execution))
    return token.case == case and keys <= possible


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return visible(text.replace("\r\n", "\n"), keep="\n\t")
