"""Runs the evaluators on a case, and records each result or error as a judgment."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.cache.judgments import JudgmentCache
from oloproof_runner.cache.reuse import judgment_key
from oloproof_runner.errors import OloproofError, ProviderError
from oloproof_runner.evaluators.assertions import Assertions
from oloproof_runner.evaluators.base import (
    CheckResult,
    Failure,
    PreparedEvaluator,
    UnjudgedError,
    excluded,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.explanations import safe_explanation, without_canaries
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from oloproof_runner.evaluators.registry import recorded_class
from oloproof_runner.guest.api import Result
from oloproof_runner.privacy.secrets import MASK
from oloproof_runner.records import CallStatus, Judgment, JudgmentStatus
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.telemetry import spans
from oloproof_runner.values.reasoning import holds_reasoning

_MAX_MESSAGE_LENGTH = 2000


class Scorer:
    """Judges cases with the evaluators of one run, reusing cached judgments where it may."""

    def __init__(
        self,
        evaluators: list[PreparedEvaluator],
        environment: Environment,
        cache: JudgmentCache | None,
        shared: SharedAnswers | None = None,
        on_refusal: Callable[[ProviderError], None] = lambda _: None,
    ) -> None:
        """`on_refusal` hears of a judge's refusal while the case's other judges still work."""
        self._evaluators = [one.evaluator for one in evaluators]
        self._quick = [one for one in evaluators if not one.waits]
        self._waiting = [one for one in evaluators if one.waits]
        self._secrets = environment.secrets
        self._cache, self._shared, self._on_refusal = cache, shared, on_refusal
        self._semaphore = asyncio.Semaphore(environment.concurrency.judge)
        self.calls_a_model = any(isinstance(one.evaluator, ModelJudge) for one in self._waiting)
        self._refusals: dict[str, ProviderError] = {}

    @property
    def waits(self) -> bool:
        return bool(self._waiting)

    async def judge(self, case: Case, scrubbed: Case, judgments: list[Judgment]) -> None:
        """Add each judgment to the list as it is made, so that an interruption loses none.

        `scrubbed` is the case without resolved secrets, for evaluators that may call a model.
        A criterion that is already in the list is not judged again.
        """
        settled = {one.criterion for one in judgments}

        async def add(prepared: PreparedEvaluator) -> None:
            if prepared.evaluator.criterion in settled:
                return
            seen = case if _sees_secrets(prepared) else scrubbed
            if judgment := await self._judgment(prepared, seen):
                if judgment.explanation or judgment.rationale:
                    self._mask_reasons(judgment, seen)
                judgments.append(judgment)

        for prepared in self._quick:
            await add(prepared)
        if self._waiting:
            for error in await asyncio.gather(*map(add, self._waiting), return_exceptions=True):
                if error is not None:
                    raise error

    def _mask_reasons(self, judgment: Judgment, case: Case) -> None:
        canaries = [text for one in self._evaluators for text in one.canaries(case.scenario)]
        if text := judgment.explanation:
            source = f"{case.execution.output_json} {case.execution.artifacts_json}"
            judgment.explanation = safe_explanation(text, self._secrets, canaries, source)
        if judgment.rationale:
            judgment.rationale = without_canaries(judgment.rationale, canaries)

    async def _judgment(self, prepared: PreparedEvaluator, case: Case) -> Judgment | None:
        execution = case.execution
        if reason := prepared.evaluator.row_exclusion(case.scenario):
            judgment = excluded(reason)
        elif execution.status != CallStatus.OK:
            return None
        elif taken := self._shared_judgment(prepared, case):
            judgment = taken
        else:
            key = judgment_key(_cache_version(prepared, case), case.scenario, execution)
            compute = partial(self._compute, prepared, case)
            if self._cache and prepared.reusable():
                judgment = await self._cache.judgment(
                    prepared.version,
                    key,
                    compute,
                    is_model_judge=isinstance(prepared.evaluator, ModelJudge),
                )
                if _lacks_its_reason(judgment) and not prepared.waits:
                    judgment = await compute()
            else:
                judgment = await compute()
            judgment.key = key if prepared.reusable() else None
        judgment.position, judgment.replicate = execution.position, execution.replicate
        judgment.criterion = prepared.evaluator.criterion
        judgment.evaluator_version = prepared.version
        return judgment

    def _shared_judgment(self, prepared: PreparedEvaluator, case: Case) -> Judgment | None:
        """Return the judgment that came with a call from another run, if it settles the matter."""
        execution = case.execution
        if self._shared is None or execution.reused_from is None:
            return None
        if taken := self._shared.judgment(prepared.version, case.scenario, execution):
            return taken
        # A check for a leaked secret would pass on the stored text.
        was_masked = execution.key is None and MASK in (execution.output_json or "")
        if was_masked and _sees_secrets(prepared):
            return _missing("output_masked", "a secret was masked in the stored output")
        return None

    async def _compute(self, prepared: PreparedEvaluator, case: Case) -> Judgment:
        if not prepared.waits:
            return await self._traced(prepared, case)
        async with self._semaphore:
            if refusal := self._refusals.get(prepared.version):
                raise refusal
            try:
                return await self._traced(prepared, case)
            except ProviderError as error:
                self._refusals[prepared.version] = error
                self._on_refusal(error)
                raise

    async def _traced(self, prepared: PreparedEvaluator, case: Case) -> Judgment:
        name = {"gen_ai.evaluation.name": prepared.evaluator.criterion}
        with spans.start("evaluator", dict(name)) as span:
            try:
                judgment = _as_judgment(await prepared.judge(case))
            except UnjudgedError as error:
                judgment = _missing(error.reason, str(error))
            except (OloproofError, BudgetSpentError):
                raise
            except Exception as error:
                judgment = _missing("evaluator_exception", f"{type(error).__name__}: {error}")
            if judgment.status == JudgmentStatus.ERROR:
                span.fail(judgment.reason or "error")
            elif judgment.passed is not None:
                label = "pass" if judgment.passed else "fail"
                span.attributes["gen_ai.evaluation.score.label"] = label
            if judgment.score is not None:
                span.attributes["gen_ai.evaluation.score.value"] = judgment.score
        if judgment.error_message:
            message = self._secrets.scrub_error(judgment.error_message)
            judgment.error_message = message[:_MAX_MESSAGE_LENGTH]
        if judgment.rationale:
            judgment.rationale = self._secrets.scrub(judgment.rationale)
        # A plugin's own code could be content, and would leave under any `egress:`.
        if judgment.near_miss not in NEAR_MISSES:
            judgment.near_miss = None
        return judgment


def _sees_secrets(prepared: PreparedEvaluator) -> bool:
    """Whether it gets the output unmasked. `assertions` masks it for each of its judges."""
    return prepared.trust == Trust.DETERMINISTIC or isinstance(prepared.evaluator, Assertions)


def _lacks_its_reason(judgment: Judgment) -> bool:
    """Whether it is a reused failure from an earlier format, or from a redacted copy."""
    return bool(judgment.reused_from) and judgment.passed is False and not judgment.explanation


def _cache_version(prepared: PreparedEvaluator, case: Case) -> str:
    """Return the version in a judgment's cache key.

    A change to a judge's protocol ends reuse, but keeps its own version and so its validation.
    """
    if isinstance(prepared.evaluator, ModelJudge):
        return f"{prepared.version} {prepared.evaluator.protocol_revision}"
    # Format 1 scored outputs with their reasoning, so its judgments are not reused. The exception
    # is a Python evaluator's on an output without reasoning, which may be costly to repeat.
    if not prepared.waits or holds_reasoning(case.execution.output_json):
        return f"{prepared.version} answer"
    return prepared.version


def possible_keys(evaluator: EvaluatorRecord, case: Case) -> set[str]:
    """Return every cache key that this or an earlier release could give a case's judgment."""
    revision = getattr(recorded_class(evaluator.type) or ModelJudge, "protocol_revision", 0)
    suffixes = "", " answer", *(f" {number}" for number in range(revision + 1))
    return {
        judgment_key(evaluator.version + one, case.scenario, case.execution) for one in suffixes
    }


def _as_judgment(result: CheckResult) -> Judgment:
    if isinstance(result, bool):
        return Judgment(passed=result)
    if isinstance(result, Failure):
        return result.as_record()
    if isinstance(result, Result):
        result = Judgment(passed=result.passed, score=result.score, explanation=result.reason)
    judgment = result if isinstance(result, Judgment) else Judgment(score=float(result))
    if judgment.score is not None and not math.isfinite(judgment.score):
        raise UnjudgedError("score_not_finite", f"the score is {judgment.score}")
    return judgment


def _missing(reason: str, message: str) -> Judgment:
    return Judgment(status=JudgmentStatus.ERROR, reason=reason, error_message=message)
