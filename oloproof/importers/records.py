"""Turns imported cases into the store's records."""

import os
from collections.abc import Iterator, Sequence

from oloproof.importers.cases import ImportedCase
from oloproof.importers.criteria import Criterion
from oloproof.importers.reading import Source
from oloproof.importers.results import Sample, Score
from oloproof.importers.values import amount, as_json, count, finite
from oloproof_runner.config.slices import row_scopes, row_slices
from oloproof_runner.dataset.suite import Scenario, encode
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.privacy.secrets import Secrets, is_key_name
from oloproof_runner.records import CallStatus, CaseRecord, Execution, Judgment, JudgmentStatus
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

ImportedRecord = CaseRecord | Execution | Judgment
# A shorter value of a variable with a key's name may be an ordinary word of an output.
_SHORTEST_KEY = 16


def secrets_of_environment() -> Secrets:
    """Return this process's keys. The tool that wrote the file has usually had the same."""
    secrets = Secrets()
    secrets.add_variables(os.environ)
    for name, value in os.environ.items():
        if is_key_name(name) and len(value) >= _SHORTEST_KEY and not value.startswith("/"):
            secrets.add(value)
    return secrets


class RecordBuilder:
    def __init__(
        self, source: Source, criteria: Sequence[Criterion], secrets: Secrets, settings: Settings
    ) -> None:
        self._source, self._criteria = source, criteria
        self._secrets, self._settings = secrets, settings
        # Without outputs, one label would hold for every run's answer to a case.
        self._has_outputs = any(one.output is not None for one in source.results.samples)

    def records(
        self, cases: Sequence[ImportedCase], replicates: int, slices: Sequence[str]
    ) -> Iterator[ImportedRecord]:
        by_row = row_slices(slices)
        for position, case in enumerate(cases):
            row = case.scenario
            yield CaseRecord(
                position=position,
                scenario_id=row.id,
                key=row.key,
                cluster=None if row.group_id is None else jsontext.short_key(row.group_id),
                scopes=row_scopes(by_row, row),
                row_json=self._secrets.scrub_json(jsontext.dumps(encode(row))),
                pair_key=_pair_key(row),
            )
            for replicate in range(replicates):
                call = Execution(
                    position=position,
                    replicate=replicate,
                    scenario_id=row.id,
                    status=CallStatus.OK,
                )
                if sample := case.samples.get(replicate):
                    yield from self._of_sample(call, sample)
                elif self._source.results.is_finished:
                    call.status, call.error_kind = CallStatus.ERROR, "absent_from_source"
                    call.error_message = "the file has no result for this call"
                    yield call

    def _of_sample(self, call: Execution, sample: Sample) -> Iterator[Execution | Judgment]:
        call.latency_ms, call.cost_usd = amount(sample.latency_ms), amount(sample.cost_usd)
        call.input_tokens = count(sample.input_tokens)
        call.output_tokens = count(sample.output_tokens)
        call.served_model = safe_model_name(sample.model, self._secrets) or None
        if sample.error is not None:
            call.status, call.error_kind = CallStatus.ERROR, "source_error"
            call.error_message = self._secrets.excerpt(sample.error)
            yield call
            return
        call.output_json = self._output(sample) if self._has_outputs else None
        yield call
        for criterion in self._criteria:
            judgment = self._judgment(criterion, sample)
            judgment.position, judgment.replicate = call.position, call.replicate
            judgment.criterion = criterion.name
            judgment.evaluator_version = criterion.record.version
            yield judgment

    def _output(self, sample: Sample) -> str:
        text, limit = jsontext.dumps(as_json(sample.output)), self._settings.max_response_bytes
        if len(text) > limit:
            message = f"the output is larger than the limit of {limit:,} bytes"
            advice = "Raise the limit with OLOPROOF_MAX_RESPONSE_BYTES."
            raise self._source.error(message, sample.place, advice)
        return self._secrets.scrub_json(text)

    def _judgment(self, criterion: Criterion, sample: Sample) -> Judgment:
        score = sample.scores.get(criterion.scorer.name, Score())
        value = criterion.value(score.value)
        if sample.skipped or score.skipped:
            return Judgment(status=JudgmentStatus.NOT_APPLICABLE, reason="skipped")
        if score.error is not None:
            return _missing("scorer_error", self._secrets.excerpt(score.error))
        if score.value is None:
            return _missing("score_absent", "the file has no score for this call")
        if value is None:
            return _missing("score_not_finite", "the score is not a finite number")
        self._require_in_range(criterion, score, sample)
        judgment = Judgment(passed=value) if isinstance(value, bool) else Judgment(score=value)
        # Some scorers give the output as their reason, and it must not leave as one.
        if not score.reason or score.reason == sample.output:
            return judgment
        if criterion.scorer.is_plain:
            judgment.explanation = self._secrets.excerpt(score.reason)
        else:
            judgment.rationale = jsontext.storable(self._secrets.scrub(score.reason))
        return judgment

    def _require_in_range(self, criterion: Criterion, score: Score, sample: Sample) -> None:
        is_verdict = isinstance(score.value, bool) and criterion.pass_at is not None
        if criterion.range is None or is_verdict:
            return
        low, high = criterion.range
        if not low <= (finite(score.value) or 0) <= high:
            message = f"the score of {criterion.name!r} is outside its range of {low:g} to {high:g}"
            advice = f"Give its true range with --score-range {criterion.name}=LOW,HIGH."
            raise self._source.error(message, sample.place, advice)


def _pair_key(row: Scenario) -> str:
    """Like a dataset's, but the id always counts: a source's id may look like a generated one."""
    return jsontext.short_key(jsontext.canonical([row.id, row.input, row.expected]))


def _missing(reason: str, message: str) -> Judgment:
    return Judgment(status=JudgmentStatus.ERROR, reason=reason, error_message=message)
