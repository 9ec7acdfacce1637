"""Runs any evaluator on a case, and turns whatever happens into a judgment."""

import asyncio
import math
from functools import partial

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.cache.judgments import JudgmentCache
from oloproof_runner.cache.reuse import judgment_key
from oloproof_runner.errors import OloproofError
from oloproof_runner.evaluators import EVALUATOR_TYPES
from oloproof_runner.evaluators.base import PreparedEvaluator, Result, UnjudgedError, excluded
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.records import CallStatus, EvaluatorRecord, Judgment, JudgmentStatus
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.telemetry import spans
from oloproof_runner.values.reasoning import holds_reasoning

_LONGEST_MESSAGE = 2000


class Scorer:
    """The evaluators of one run."""

    def __init__(
        self,
        members: list[PreparedEvaluator],
        environment: Environment,
        earlier: JudgmentCache | None,
    ) -> None:
        self._quick = [member for member in members if not member.waits]
        self._waiting = [member for member in members if member.waits]
        self._secrets = environment.secrets
        self._earlier = earlier
        self._turns = asyncio.Semaphore(environment.concurrency.judge)

    @property
    def waits(self) -> bool:
        return bool(self._waiting)

    async def judge(self, case: Case, scrubbed: Case, judgments: list[Judgment]) -> None:
        """Add each judgment to the list as it is made, so that an interruption loses none.

        `scrubbed` is the case without resolved secrets, for whatever may call a model.
        """

        async def add(member: PreparedEvaluator) -> None:
            seen = case if member.trust == Trust.DETERMINISTIC else scrubbed
            if judgment := await self._judgment(member, seen):
                judgments.append(judgment)

        for member in self._quick:
            await add(member)
        if self._waiting:
            for outcome in await asyncio.gather(*map(add, self._waiting), return_exceptions=True):
                if outcome is not None:
                    raise outcome

    async def _judgment(self, member: PreparedEvaluator, case: Case) -> Judgment | None:
        execution = case.execution
        if reason := member.evaluator.row_exclusion(case.scenario):
            judgment = excluded(reason)
        elif execution.status != CallStatus.OK:
            return None
        else:
            key = judgment_key(_reuse_version(member, case), case.scenario, execution)
            afresh = partial(self._fresh, member, case)
            if self._earlier and member.reusable():
                judgment = await self._earlier.judgment(
                    member.version,
                    key,
                    afresh,
                    is_model_judge=isinstance(member.evaluator, ModelJudge),
                )
            else:
                judgment = await afresh()
            judgment.key = key if member.reusable() else None
        judgment.position, judgment.replicate = execution.position, execution.replicate
        judgment.criterion, judgment.evaluator_version = member.evaluator.criterion, member.version
        return judgment

    async def _fresh(self, member: PreparedEvaluator, case: Case) -> Judgment:
        if member.waits:
            async with self._turns:
                return await self._traced(member, case)
        return await self._traced(member, case)

    async def _traced(self, member: PreparedEvaluator, case: Case) -> Judgment:
        name = {"gen_ai.evaluation.name": member.evaluator.criterion}
        with spans.start("evaluator", dict(name)) as step:
            try:
                judgment = _as_judgment(await member.judge(case))
            except UnjudgedError as error:
                judgment = _missing(error.reason, str(error))
            except (OloproofError, BudgetSpentError):
                raise
            except Exception as error:
                judgment = _missing("evaluator_exception", f"{type(error).__name__}: {error}")
            if judgment.status == JudgmentStatus.ERROR:
                step.fail(judgment.reason or "error")
            elif judgment.passed is not None:
                label = "pass" if judgment.passed else "fail"
                step.attributes["gen_ai.evaluation.score.label"] = label
        if judgment.error_message:
            message = self._secrets.scrub_error(judgment.error_message)
            judgment.error_message = message[:_LONGEST_MESSAGE]
        if judgment.rationale:
            judgment.rationale = self._secrets.scrub(judgment.rationale)
        return judgment


def _reuse_version(member: PreparedEvaluator, case: Case) -> str:
    """A change in what a judge is shown ends reuse, but keeps its version and so its validation."""
    if isinstance(member.evaluator, ModelJudge):
        return f"{member.version} {member.evaluator.protocol_revision}"
    # Format 1 scored outputs with their reasoning. Only a Python evaluator is costly to repeat.
    if not member.waits or holds_reasoning(case.execution.output_json):
        return f"{member.version} answer"
    return member.version


def possible_keys(evaluator: EvaluatorRecord, case: Case) -> set[str]:
    """Return the keys that its judgment of a case can have, from this release or an earlier one."""
    revision = getattr(EVALUATOR_TYPES.get(evaluator.type), "protocol_revision", 0)
    endings = "", " answer", *(f" {number}" for number in range(revision + 1))
    return {judgment_key(evaluator.version + end, case.scenario, case.execution) for end in endings}


def _as_judgment(result: Result) -> Judgment:
    if isinstance(result, bool):
        return Judgment(passed=result)
    judgment = result if isinstance(result, Judgment) else Judgment(score=float(result))
    if judgment.score is not None and not math.isfinite(judgment.score):
        raise UnjudgedError("score_not_finite", f"the score is {judgment.score}")
    return judgment


def _missing(reason: str, message: str) -> Judgment:
    return Judgment(status=JudgmentStatus.ERROR, reason=reason, error_message=message)
