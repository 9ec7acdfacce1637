"""The `assertions` evaluator, which applies the checks in each row's own `assert`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from oloproof_gatekeeper.base_model import is_unset
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.base import (
    CheckResult,
    Evaluator,
    PreparedEvaluator,
    UnjudgedError,
    failed,
)
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.judges.base import NOT_IN_A_VERSION, Decide, ModelJudge, judging
from oloproof_runner.evaluators.judges.chat import ChatJudge
from oloproof_runner.evaluators.judges.similarity import EmbeddingsConfig, Similarity
from oloproof_runner.evaluators.python_code import with_model_functions
from oloproof_runner.evaluators.row_options import (
    Item,
    may_read_artifacts,
    model_key,
    row_evaluator,
    row_types,
)
from oloproof_runner.evaluators.scrubbing import scrubbed
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.options import RequestOptions
from oloproof_runner.records import Judgment, JudgmentStatus
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.runtime.environment import Environment

if TYPE_CHECKING:
    from oloproof_runner.models.chat import ChatClient
    from oloproof_runner.models.embeddings import EmbeddingsClient

# A verdict has a served model exactly if a model took part in it, so each model needs a name.
_UNNAMED_MODEL = "unnamed"
# The place of an assertion, such as `assert[0] (contains)`, and its result.
_Outcome = tuple[str, Judgment]


class AssertionJudge(ChatModelConfig):
    """The model that applies the rubrics and questions in the rows."""

    temperature: float = Field(default=0.0, ge=0)
    max_tokens: int = Field(default=512, ge=1)


class Assertions(ModelJudge):
    """Passes when every check in the row's `assert` passes."""

    type: Literal["assertions"] = "assertions"
    judge: AssertionJudge | None = Field(default=None, exclude_if=is_unset)
    """The model for the judges in the rows, which cannot name one themselves."""
    embeddings: EmbeddingsConfig | None = Field(default=None, exclude_if=is_unset)
    """The model for `similarity` in the rows."""

    @property
    def models(self) -> dict[str, ChatModelConfig]:
        """The options of each model that rows may call, by key."""
        models = {"judge": self.judge, "embeddings": self.embeddings}
        return {key: model for key, model in models.items() if model}

    @property
    def requests(self) -> list[RequestOptions]:
        return list(self.models.values())

    def identity(self) -> dict[str, Any]:
        types = row_types()
        revised = {name: types[name].revision for name in sorted(types) if types[name].revision > 1}
        models = {
            key: one.model_dump(mode="json", exclude=NOT_IN_A_VERSION) | one.model_identity()
            for key, one in self.models.items()
        }
        return {"type": self.type, "revisions": revised, **models}

    def given_options(self, item: Item) -> dict[str, Any]:
        """Return the options that an item takes from this evaluator."""
        model = self.models.get(model_key(item) or "")
        options = model.model_dump(mode="json", exclude_unset=True) if model else {}
        return options | {"criterion": self.criterion}

    def evaluator_of(self, item: Item) -> Evaluator:
        """Return the evaluator of an item of a row's `assert`, or raise ValueError."""
        return row_evaluator(item, self.given_options(item))

    def evaluators_of(self, items: Iterable[Item]) -> Iterator[Evaluator]:
        """Yield the evaluator of each valid item."""
        for item in items:
            with suppress(ValueError):
                yield self.evaluator_of(item)

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return None if scenario.assertions else "no_assertions"

    def canaries(self, scenario: Scenario) -> list[str]:
        checks = self.evaluators_of(scenario.assertions)
        return [text for one in checks for text in one.canaries(scenario)]

    async def prepare(self, environment: Environment) -> PreparedEvaluator:
        chat = embeddings = None
        # Imported here, so that a run with no model does not pay for them at start-up.
        if self.judge:
            from oloproof_runner.models.chat import ChatClient

            chat = ChatClient(self.judge, environment, role="judge")
        if self.embeddings:
            from oloproof_runner.models.embeddings import EmbeddingsClient

            embeddings = EmbeddingsClient(self.embeddings, environment)
        prepared = PreparedEvaluator(
            self,
            RowChecker(self, environment, chat, embeddings),
            self._version_among(environment.evaluators),
            Trust.UNVALIDATED if self.models else Trust.DETERMINISTIC,
            waits=bool(self.models),
        )
        return await with_model_functions(prepared, environment.host)


@dataclass(frozen=True)
class RowChecker:
    """Judges a case by its row's assertions. It gets the case with its secrets unmasked."""

    owner: Assertions
    environment: Environment
    chat: "ChatClient | None"
    embeddings: "EmbeddingsClient | None"
    adapt: Callable[[PreparedEvaluator], PreparedEvaluator] = lambda prepared: prepared
    """Applied to each assertion, as it would be to an evaluator of the config."""

    async def __call__(self, case: Case) -> Judgment:
        items = list(enumerate(case.scenario.assertions))
        outcomes = [await self._outcome(n, one, case) for n, one in items if not model_key(one)]
        for index, item in items:
            # No judge is asked after a failure, so a verdict that a judge took part in rests on the
            # judges alone. That is what a label is compared with.
            if model_key(item) and not any(one.passed is False for _, one in outcomes):
                masked = scrubbed(case, self.environment.secrets)
                place, judgment = await self._outcome(index, item, masked)
                if judgment.passed is not None:
                    judgment.served_model = judgment.served_model or _UNNAMED_MODEL
                outcomes.append((place, judgment))
        return _combined(outcomes)

    async def _outcome(self, index: int, item: Item, case: Case) -> _Outcome:
        try:
            evaluator = self.owner.evaluator_of(item)
        except ValueError:
            return f"assert[{index}]", _error("assertion_invalid", "it is not a valid assertion")
        try:
            judgment = _as_verdict(await self._check(evaluator, case))
        except UnjudgedError as error:
            judgment = _error(error.reason, str(error))
        return f"assert[{index}] ({evaluator.type})", judgment

    async def _check(self, evaluator: Evaluator, case: Case) -> CheckResult:
        if reason := evaluator.row_exclusion(case.scenario):
            return Judgment(status=JudgmentStatus.NOT_APPLICABLE, reason=reason)
        if isinstance(evaluator, ModelJudge):
            judge = judging(self._decider(evaluator), self.environment)
            return await self.adapt(PreparedEvaluator(evaluator, judge, "")).judge(case)
        prepared = self.adapt(await evaluator.prepare(self.environment))
        try:
            return await prepared.judge(case)
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            # Another assertion of the row may still fail for certain.
            raise UnjudgedError(
                "evaluator_exception", f"{type(error).__name__}: {error}"
            ) from error

    def _decider(self, judge: ModelJudge) -> Decide:
        """All rows share one client of each model, with its connections and what it has learnt."""
        if isinstance(judge, ChatJudge) and self.chat:
            return judge.chat_decider(self.chat)
        assert isinstance(judge, Similarity)
        assert self.embeddings is not None
        return judge.embeddings_decider(self.embeddings, self.environment)


def _error(reason: str, message: str) -> Judgment:
    return Judgment(status=JudgmentStatus.ERROR, reason=reason, error_message=message)


def _as_verdict(result: CheckResult) -> Judgment:
    """Return a pass, a failure or an error. A check that does not apply has not passed."""
    if isinstance(result, bool):
        return Judgment(passed=result)
    if not isinstance(result, Judgment):
        return _error("assertion_invalid", "it gives a score, and no pass or fail")
    if result.passed is None and result.status != JudgmentStatus.ERROR:
        return _error("assertion_not_applicable", f"it does not apply here: {result.reason}")
    return result


def _combined(outcomes: Sequence[_Outcome]) -> Judgment:
    failures = [(place, one) for place, one in outcomes if one.passed is False]
    errors = [(place, one) for place, one in outcomes if one.passed is None]
    if failures:
        reasons = (f"{place}: {one.explanation or 'failed'}" for place, one in failures)
        # The case is a near miss only if each of its failures is one, and all else passed.
        is_near = not errors and all(one.near_miss for _, one in failures)
        judgment = failed("; ".join(reasons), failures[0][1].near_miss if is_near else None)
    elif errors:
        message = "; ".join(f"{place}: {one.error_message}" for place, one in errors)
        judgment = _error(errors[0][1].reason or "assertion_invalid", message)
    else:
        judgment = Judgment(passed=True)
    rationales = (
        f"{place}: {one.rationale}" for place, one in failures or outcomes if one.rationale
    )
    judgment.rationale = "\n".join(rationales) or None
    results = [one for _, one in outcomes]
    served = {one.served_model for one in results if one.served_model and one.passed is not None}
    judgment.served_model = " + ".join(sorted(served)) or None
    for name in ("input_tokens", "output_tokens", "cost_usd"):
        if amounts := [used for one in results if (used := getattr(one, name)) is not None]:
            setattr(judgment, name, sum(amounts))
    return judgment


def with_each_assertion(
    prepared: PreparedEvaluator, adapt: Callable[[PreparedEvaluator], PreparedEvaluator]
) -> PreparedEvaluator:
    """Return an evaluator adapted. For `assertions`, each assertion is adapted in its place."""
    if isinstance(prepared.judge, RowChecker):
        return replace(prepared, judge=replace(prepared.judge, adapt=adapt))
    return adapt(prepared)


def record_for_rows(record: EvaluatorRecord, rows: Iterable[Scenario]) -> EvaluatorRecord:
    """Return an evaluator's record. Only the rows show whether `assertions` calls its models."""
    if record.type != "assertions" or record.trust == Trust.DETERMINISTIC:
        return record
    kinds: set[str | None] = set()
    n_judged = 0
    for row in rows:
        kinds.update(in_row := set(map(model_key, row.assertions)))
        n_judged += any(in_row)
    if not n_judged:
        return record.model_copy(update={"trust": Trust.DETERMINISTIC})
    return record.model_copy(update={"n_judged_rows": n_judged, "mixed": len(kinds) > 1 or None})


def needed_artifacts(evaluators: Iterable[Evaluator], rows: Iterable[Scenario]) -> set[str]:
    """Return the kinds of artifact that the evaluators, or the rows' assertions, read."""
    kinds: set[str] = set()
    for evaluator in evaluators:
        readers: Iterable[Evaluator] = [evaluator]
        if isinstance(evaluator, Assertions):
            items = (item for row in rows for item in row.assertions)
            readers = evaluator.evaluators_of(filter(may_read_artifacts, items))
        kinds.update(kind for one in readers for kind in one.needs_artifacts)
    return kinds
