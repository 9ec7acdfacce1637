"""A run's outputs as labellers see them, and the random order in which they are drawn."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from oloproof.labels.coverage import alias_of
from oloproof.labels.judge_status import lineup
from oloproof.labels.records import Draw, VerdictPair
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.records import CallStatus, EvaluatorRecord, Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.cases import positions_with_keys
from oloproof_runner.store.stored_run import CaseResult
from oloproof_runner.values import jsontext
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer

# What these judges read besides the output, and so what their labellers must read.
_ARTIFACTS_SHOWN = {
    "groundedness_judge": ("context/v1",),
    "citation_support_judge": ("context/v1", "citations/v1"),
}


@dataclass(frozen=True, slots=True)
class Output:
    """One answer that can be labelled, without its content."""

    slot: int
    scenario_id: str
    case: str
    digest: str
    verdict: bool | None
    served_model: str
    pair_key: str = ""


@dataclass(frozen=True)
class LabellerView:
    output: Output
    content: dict[str, Any]
    """The input, what was expected, the final answer, and the context if the judge read it."""
    rationale: str | None
    whole_output: Any
    """With any reasoning that came before the answer."""


def evaluator_of(run: Run, criterion: str) -> EvaluatorRecord:
    by_name = {one.criterion: one for one in run.evaluators}
    if criterion not in by_name:
        message = f"{run.id} has no criterion {criterion!r}"
        raise ConfigError(Problem(message, suggestion=did_you_mean(criterion, by_name)))
    if not any(spec.id == criterion and spec.kind.is_rate for spec in run.metrics):
        raise ConfigError(f"{criterion} gives scores, and a label is a pass or a fail")
    return by_name[criterion]


def shown_of(
    stored: StoredRun, evaluator: EvaluatorRecord, positions: Iterable[int] | None = None
) -> Iterator[LabellerView]:
    """Yield each answered call of those cases, or of all."""
    for result in stored.results(positions):
        if result.execution and result.execution.status == CallStatus.OK:
            yield shown_in(stored.run, result, evaluator)


def show(
    stored: StoredRun, evaluator: EvaluatorRecord, outputs: list[Output]
) -> Iterator[LabellerView]:
    slots = {one.slot for one in outputs}
    positions = dict.fromkeys(one.slot // stored.run.replicates for one in outputs)
    return (one for one in shown_of(stored, evaluator, positions) if one.output.slot in slots)


def outputs_among(
    stored: StoredRun, evaluator: EvaluatorRecord, pairs: Sequence[VerdictPair]
) -> list[Output]:
    """Return a run's outputs that those pairs are about. Without its content, none can be told."""
    if not pairs:
        return []
    positions = positions_with_keys(stored, [pair.case for pair in pairs])
    digests = {pair.output for pair in pairs}
    shown = (
        shown_in(stored.run, result, evaluator)
        for result in stored.results(positions)
        if result.case.row_json and result.execution and result.execution.output_json
    )
    return [one.output for one in shown if one.output.digest in digests]


def shown_in(run: Run, result: CaseResult, evaluator: EvaluatorRecord) -> LabellerView:
    assert result.execution is not None
    if result.case.row_json is None or result.execution.output_json is None:
        raise ConfigError(f"{run.id} was stored without its content, so it cannot be labelled here")
    scenario, judgment = result.scenario, result.judgments.get(evaluator.criterion)
    content = {"input": scenario.input, "expected": scenario.expected, "output": result.output}
    if kinds := _ARTIFACTS_SHOWN.get(evaluator.type):
        recorded = jsontext.loads(result.execution.artifacts_json or "{}")
        content["context"] = {kind: list(map(_given, recorded.get(kind, []))) for kind in kinds}
    output = Output(
        slot=result.case.position * run.replicates + result.replicate,
        scenario_id=result.case.scenario_id,
        case=result.case.key,
        digest=digest_of(scenario.id, content),
        verdict=judgment.passed if judgment else None,
        served_model=(judgment.served_model or "") if judgment else "",
        pair_key=result.case.pair_key or "",
    )
    whole = content["output"]
    with suppress(UnclosedReasoningError):
        content["output"] = final_answer(whole)
    return LabellerView(output, content, judgment.rationale if judgment else None, whole)


def digest_of(scenario_id: str, content: dict[str, Any]) -> str:
    return jsontext.digest([scenario_id, content])


def reads_context(evaluator: EvaluatorRecord) -> bool:
    return evaluator.type in _ARTIFACTS_SHOWN


def _given(artifact: dict[str, Any]) -> Any:
    """Without the passages that were dropped, which neither the system nor the judge read."""
    return artifact.get("items", artifact.get("ids"))


def shuffled(outputs: Iterable[Output], seed: int) -> list[Output]:
    """One output of each case, in an order that depends on the cases and the seed alone."""

    def lot(name: object) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode()).digest()

    by_case = {one.case: one for one in sorted(outputs, key=lambda one: lot(one.slot))}
    return [by_case[case] for case in sorted(by_case, key=lot)]


class Sampler:
    """Draws from one run. Drawing again continues the same order, so there is no second try."""

    def __init__(
        self, run: Run, judge: EvaluatorRecord, outputs: Sequence[Output], earlier: Iterable[Draw]
    ) -> None:
        """`earlier` holds the criterion's draws, oldest first."""
        self._run, self._judge = run, judge
        self._population = jsontext.digest(sorted(one.digest for one in outputs))
        same = [draw for draw in earlier if draw.population == self._population]
        self.seed = same[0].seed if same else secrets.randbits(32)
        self._reach = max((draw.reach for draw in same if draw.seed == self.seed), default=0)
        own = (
            one for one in same if (one.run_id, one.evaluator_version) == (run.id, judge.version)
        )
        self._drawn = {slot for draw in own for slot in draw.slots}
        self._order = shuffled(outputs, self.seed)
        self._served = {one.served_model for one in outputs if one.verdict is not None}

    def draw(self, size: int, done: Collection[str]) -> tuple[Draw, list[Output]]:
        """Return a record to keep before anyone sees them, and the next outputs not in `done`."""
        judged = [(n, one) for n, one in enumerate(self._order, 1) if one.verdict is not None]
        wanted = [(n, one) for n, one in judged if one.digest not in done][:size]
        reach = wanted[-1][0] if len(wanted) == size else len(self._order)
        self._reach = max(self._reach, reach)
        fresh = [one for n, one in judged if n <= self._reach and one.slot not in self._drawn]
        self._drawn.update(one.slot for one in fresh)
        draw = Draw(
            evaluator_version=self._judge.version,
            project=self._run.project,
            criterion=self._judge.criterion,
            run_id=self._run.id,
            population=self._population,
            seed=self.seed,
            reach=self._reach,
            slots={one.slot: self._pair(one) for one in fresh},
        )
        return draw, [one for _, one in wanted]

    def _pair(self, one: Output) -> VerdictPair:
        served = lineup(one.served_model, self._served)
        return VerdictPair(
            case=one.case,
            pair_key=one.pair_key,
            alias=alias_of(one.scenario_id, one.pair_key) if one.pair_key else "",
            output=one.digest,
            served_model=served,
            judge=bool(one.verdict),
            suite=self._run.suite_digest,
            suite_size=self._run.n_cases,
        )
