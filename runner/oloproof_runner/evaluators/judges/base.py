"""What all model judges share: attempts, keys, and the account of what one judgment took."""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.evaluators.base import Evaluator, PreparedEvaluator, UnjudgedError, answer_in
from oloproof_runner.evaluators.case import Case
from oloproof_runner.models.addresses import loopback_urls
from oloproof_runner.records import THEN, Judgment, JudgmentStatus
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.placeholders import literal

if TYPE_CHECKING:
    from oloproof_runner.net.retry import Attempt, AttemptTotals
    from oloproof_runner.runtime.environment import Environment

_MODEL_NAME = re.compile(r"[\w./:@+=,()\\-]{1,200}", re.ASCII)
_NOT_IN_A_VERSION = {"criterion", "on_execution_error", "timeout_s", "api_key_env", "rubric_file"}

Answer = TypeVar("Answer")


@dataclass
class JudgmentUsage:
    """Of one judgment, however many requests it takes and however it ends."""

    tally: "AttemptTotals"
    served: list[str] = field(default_factory=list)
    """The model behind each stage's latest reply; empty text where the reply named none."""


Decide = Callable[[Case, JudgmentUsage], Awaitable[Judgment]]


class ModelJudge(Evaluator):
    # Raise it when a change to the request, or to how a reply is read, can change a verdict.
    protocol_revision: ClassVar[int] = 2

    def decider(self, environment: "Environment") -> Decide:
        """Return what judges one case. It raises UnjudgedError when the model gives no verdict."""
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        """The options that can change a verdict."""
        return self.model_dump(mode="json", exclude=_NOT_IN_A_VERSION)

    def version_of(self, *extra: Any) -> str:
        # Not canonical: the order of a judge's options is the order of its prompt.
        options = jsontext.dumps(map_texts(literal, self.identity()))
        return jsontext.digest([self.revision, options, *extra])

    def _version_among(self, evaluators: Iterable[object]) -> str:
        """Two judges of one project that differ only in their ports must each earn trust."""
        version, urls = self.version_of(), loopback_urls(self.model_dump())
        twins = (e for e in evaluators if isinstance(e, ModelJudge) and e.version_of() == version)
        alone = all(loopback_urls(twin.model_dump()) == urls for twin in twins)
        return version if alone else self.version_of(urls)

    async def prepare(self, environment: "Environment") -> PreparedEvaluator:
        from oloproof_runner.net.retry import AttemptTotals

        decide = self.decider(environment)

        async def judge(case: Case) -> Judgment:
            account = JudgmentUsage(AttemptTotals())
            try:
                judgment = await decide(replace(case, output=answer_in(case.output)), account)
            except UnjudgedError as error:
                message = environment.secrets.excerpt(str(error))
                judgment = Judgment(
                    status=JudgmentStatus.ERROR, reason=error.reason, error_message=message
                )
            usage = account.tally.usage
            judgment.input_tokens, judgment.output_tokens = usage.input_tokens, usage.output_tokens
            judgment.cost_usd = usage.cost_usd
            judgment.served_model = THEN.join(account.served) or None
            return judgment

        version = self._version_among(environment.evaluators)
        return PreparedEvaluator(self, judge, version, Trust.UNVALIDATED, waits=True)


class ModelClient:
    """The way to one model: its key, its connections and the retry policy."""

    def __init__(
        self,
        environment: "Environment",
        base_url: str,
        timeout_s: float,
        headers_for: Callable[[str], dict[str, str]],
        key_variable: str | None,
        *,
        needs_key: bool,
    ) -> None:
        from oloproof_runner.evaluators.judges.client import Client
        from oloproof_runner.net.retry import Retry

        key = environment.variables.get(key_variable, "").strip() if key_variable else ""
        environment.secrets.add(key)
        self._secrets, self._retry = environment.secrets, Retry(environment)
        self._obstacle = None
        if needs_key and not key:
            self._obstacle = f"the environment variable {key_variable} is not set"
        elif not (key.isascii() and key.isprintable()):
            self._obstacle = f"{key_variable} holds a character that no key has"
        self.client = Client(environment, base_url, headers_for(key), timeout_s)

    async def ask(
        self, attempt: "Callable[[Attempt], Awaitable[Answer]]", account: JudgmentUsage
    ) -> Answer:
        from oloproof_runner.net.retry import AttemptError

        if self._obstacle:
            raise UnjudgedError("judge_key_unset", self._obstacle)
        try:
            return await self._retry.run(attempt, account.tally)
        except AttemptError as error:
            raise UnjudgedError(f"judge_{error.kind}", error.message) from error

    def model_name(self, reported: Any) -> str:
        """The name leaves the machine with every push, so it must not be able to carry content."""
        if not isinstance(reported, str) or not reported:
            return ""
        if _MODEL_NAME.fullmatch(reported) and self._secrets.scrub(reported) == reported:
            return reported
        return jsontext.digest(reported)[:23]


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}
