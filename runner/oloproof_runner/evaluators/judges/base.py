"""The base class of model judges: their versions, their errors, and what a judgment used."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.evaluators.base import Evaluator, PreparedEvaluator, UnjudgedError, answer_in
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.python_code import with_model_functions
from oloproof_runner.models.addresses import loopback_urls
from oloproof_runner.models.options import RequestOptions
from oloproof_runner.net.retry import AttemptError, AttemptTotals
from oloproof_runner.net.retry_options import RETRY_KEYS
from oloproof_runner.records import THEN, Judgment, JudgmentStatus
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.placeholders import literal

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

NOT_IN_A_VERSION = {
    *("criterion", "on_execution_error", "timeout_s", "api_key_env", "rubric_file", "region"),
    *RETRY_KEYS,
    # They may hold secrets. A judge adds the rest of them back, by `request_identity`.
    *("headers", "query"),
}


@dataclass
class JudgmentUsage:
    """What one judgment used, over all its requests, even if it ends in an error."""

    totals: AttemptTotals = field(default_factory=AttemptTotals)
    served_models: list[str] = field(default_factory=list)
    """The model behind each stage's latest reply. Empty text where the reply named none."""


Decide = Callable[[Case, JudgmentUsage], Awaitable[Judgment]]


class ModelJudge(Evaluator):
    # Raise it when a change to the request, or to how a reply is read, can change a verdict.
    protocol_revision: ClassVar[int] = 2

    @model_validator(mode="after")
    def _settings_are_written_out(self) -> Self:
        """A version leaves the machine, so it cannot cover a variable's value."""
        if name := next((name for one in self.requests for name in one.verdict_variables), None):
            raise ValueError(
                f"${{{name}}} could change the verdicts of a judge that has been validated; "
                "write its value in its place, and vary it with --set, or if it is a credential, "
                f"rename it to {name}_SECRET"
            )
        return self

    def decider(self, environment: "Environment") -> Decide:
        """Return the function that judges one case.

        Without a verdict, it raises UnjudgedError, or AttemptError if the call to the model failed.
        """
        raise NotImplementedError

    @property
    def requests(self) -> list[RequestOptions]:
        """The options of each model that it calls."""
        return [self] if isinstance(self, RequestOptions) else []

    def identity(self) -> dict[str, Any]:
        """Return the options that can change a verdict."""
        return self.model_dump(mode="json", exclude=NOT_IN_A_VERSION)

    def version_of(self, *extra: Any) -> str:
        # Keys are not sorted, because the order of a judge's options is their order in its prompt.
        options = jsontext.dumps(map_texts(literal, self.identity()))
        return jsontext.digest([self.revision, options, *extra])

    def _version_among(self, evaluators: Iterable[object]) -> str:
        """Return the version, with the loopback ports if only they tell two judges apart.

        Otherwise, validating one of the two would also validate the other.
        """
        version, urls = self.version_of(), loopback_urls(self.model_dump())
        same_version = (
            e for e in evaluators if isinstance(e, ModelJudge) and e.version_of() == version
        )
        is_unique = all(loopback_urls(other.model_dump()) == urls for other in same_version)
        return version if is_unique else self.version_of(urls)

    async def prepare(self, environment: "Environment") -> PreparedEvaluator:
        judge = judging(self.decider(environment), environment)
        version = self._version_among(environment.evaluators)
        prepared = PreparedEvaluator(self, judge, version, Trust.UNVALIDATED, waits=True)
        return await with_model_functions(prepared, environment.host)


def judging(decide: Decide, environment: "Environment") -> Callable[[Case], Awaitable[Judgment]]:
    """Return `decide` as a function whose judgment records any error, and what it used."""

    async def judge(case: Case) -> Judgment:
        usage = JudgmentUsage()
        try:
            judgment = await decide(replace(case, output=answer_in(case.output)), usage)
        except AttemptError as error:
            judgment = error_judgment(f"judge_{error.kind}", error.message)
        except UnjudgedError as error:
            judgment = error_judgment(error.reason, str(error))
        spent = usage.totals.usage
        judgment.input_tokens, judgment.output_tokens = spent.input_tokens, spent.output_tokens
        judgment.cost_usd = spent.cost_usd
        judgment.served_model = THEN.join(usage.served_models) or None
        return judgment

    def error_judgment(reason: str, message: str) -> Judgment:
        message = environment.secrets.excerpt(message)
        return Judgment(status=JudgmentStatus.ERROR, reason=reason, error_message=message)

    return judge


def judge_variables(evaluators: Iterable[Evaluator]) -> list[str]:
    """Return the environment variables that the judges among the evaluators read."""
    requests = (one for e in evaluators if isinstance(e, ModelJudge) for one in e.requests)
    return [name for one in requests for name in (one.key_variable, *one.variables) if name]
