"""What a reviewer reads of a case: what the judge read, and nothing that the judge said."""

import json
from typing import Any

from oloproof.labels.sampler import shown_of
from oloproof.screen import visible
from oloproof.workspace.review.case_tokens import CaseToken
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.dataset.suite import encode
from oloproof_runner.engine.scoring import possible_keys
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import EvaluatorRecord
from oloproof_runner.store import CaseResult, NoSuchRunError, Store
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError


class Content(Model):
    standard: str | None
    """The rubric or the question."""
    parts: dict[str, str]
    """As text, since a browser would round large numbers and reorder keys."""


def read_content(store: Store, grant: CaseToken) -> Content:
    absent = HttpError(404, f"this store lacks {grant.run_id}; run collect where it was made")
    try:
        stored = store.run(grant.run_id)
    except NoSuchRunError:
        raise absent from None
    run = stored.run
    evaluator = next((one for one in run.evaluators if one.criterion == grant.criterion), None)
    if evaluator is None or (run.id, run.project) != (grant.run_id, grant.project):
        raise absent
    position, replicate = divmod(grant.slot, run.replicates)
    result = next((one for one in stored.results([position]) if one.replicate == replicate), None)
    if result and result.execution and None in (result.case.row_json, result.execution.output_json):
        raise HttpError(404, f"{run.id} came here redacted; run collect where it was made")
    if result is None or not _was_judged(result, evaluator, grant):
        raise HttpError(409, "the case in this store is not the one that was judged")
    shown = next(o for o in shown_of(stored, evaluator, [position]) if o.output.slot == grant.slot)
    options = evaluator.options.get("then", evaluator.options)
    standard = options.get("rubric_text") or options.get("question")
    return Content(
        standard=_text(standard).strip() if standard else None,
        parts={
            title: _text(value)
            for title, value in shown.content.items()
            if value is not None or title == "output"
        },
    )


def _was_judged(result: CaseResult, evaluator: EvaluatorRecord, grant: CaseToken) -> bool:
    """The digests are made again from the content, since the stored ones prove nothing of it."""
    if result.execution is None:
        return False
    case = jsontext.short_key(jsontext.canonical(encode(result.scenario)))
    # No push holds a judgment's key, but the workspace has those of runs from format 1.
    judgment = result.judgments.get(evaluator.criterion)
    keys = {grant.judged, judgment.key if judgment else None} - {None}
    possible = possible_keys(evaluator, Case.of(result.scenario, result.execution))
    return grant.case == case and keys <= possible


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return visible(text.replace("\r\n", "\n"), keep="\n\t")
