"""Builds the line that names a case: its outputs, and why it failed."""

import re
from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from oloproof.decisions.result import GateResult
from oloproof.reports.case_model import CaseLine
from oloproof.reports.cases import Allowed, allowed_of_baseline, output_text, redacted
from oloproof.reports.failure_reasons import MAX_REASON_LENGTH, failure_reasons, stored_reason
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import excerpt, truncate

_MAX_REASONS_LENGTH = 1000
_DIGEST = re.compile(r"(?<! \[)\b[0-9a-f]{16}\b")
"""In an imported case's id, unless it follows a description."""


class ChosenCase(NamedTuple):
    position: int
    baseline_position: int | None = None
    metrics: Sequence[str] = ()
    """Those that it is listed for. If empty, every criterion that it failed."""


class _Call(NamedTuple):
    result: CaseResult
    reasons: dict[str, str]


def criteria_of(result: GateResult, metrics: Collection[str]) -> set[str]:
    specs = result.request.candidate.metrics
    return {criterion for spec in specs if spec.id in metrics for criterion in spec.series}


def case_lines(
    result: GateResult, chosen: Sequence[ChosenCase], allowed: Allowed
) -> list[CaseLine]:
    """Return a line for each case, with a call that failed and one of the baseline that did not."""
    ours = _calls(result.candidate, [one.position for one in chosen], allowed)
    paired = [one.baseline_position for one in chosen if one.baseline_position is not None]
    of_baseline = allowed_of_baseline(result, allowed)
    theirs = _calls(result.baseline, paired, of_baseline) if result.baseline else {}

    def line(case: ChosenCase) -> CaseLine:
        criteria = criteria_of(result, case.metrics)

        def own_reasons(call: _Call) -> dict[str, str]:
            return {k: why for k, why in call.reasons.items() if k in criteria or not case.metrics}

        call = max(ours[case.position], key=lambda one: (bool(own_reasons(one)), one.result.failed))
        baseline = min(
            theirs.get(case.baseline_position, ()),
            key=lambda one: (bool(own_reasons(one)), one.result.errored),
            default=None,
        )
        reasons, wanted = own_reasons(call), call.result.scenario.expected
        expected = None if wanted is None else jsontext.as_text(wanted)
        output, earlier = output_text(call.result), baseline and output_text(baseline.result)
        given = call.result.scenario.input
        is_unnamed = result.candidate.run.imported and _DIGEST.search(call.result.case.scenario_id)
        shown = jsontext.as_text(given) if is_unnamed and given is not None else None
        return CaseLine(
            scenario_id=call.result.case.scenario_id,
            metric=", ".join(case.metrics or reasons),
            input=shown and excerpt(shown, None),
            expected=expected and excerpt(expected, output),
            output=output and excerpt(output, earlier or expected),
            baseline_output=earlier and excerpt(earlier, output),
            reason=_joined(
                reasons | _of_scores(call.result, criteria), named=len(criteria or reasons) > 1
            ),
        )

    return [line(case) for case in chosen if case.position in ours]


def _calls(
    stored: StoredRun, positions: list[int], allowed: Allowed
) -> dict[int | None, list[_Call]]:
    if not positions:
        return {}
    run = redact(stored.run, allowed)
    results = (redacted(one, allowed) for one in stored.results(dict.fromkeys(positions)))
    return {
        position: [_Call(one, failure_reasons(one, run)) for one in replicates]
        for position, replicates in groupby(results, lambda one: one.case.position)
    }


def _of_scores(result: CaseResult, criteria: Collection[str]) -> dict[str, str]:
    """Return the reasons that came with the scores of those criteria."""
    return {
        criterion: why
        for criterion, one in result.judgments.items()
        if criterion in criteria and one.passed is None and (why := stored_reason(one))
    }


def _joined(reasons: dict[str, str], *, named: bool) -> str | None:
    parts = (f"{criterion}: {why}" if named else why for criterion, why in reasons.items() if why)
    cut = (truncate(part, MAX_REASON_LENGTH) for part in parts)
    return truncate("; ".join(cut), _MAX_REASONS_LENGTH) or None
