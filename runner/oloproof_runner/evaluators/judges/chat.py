"""The two chat protocols: OpenAI's chat completions and Anthropic's messages."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.judges.base import JudgmentUsage, ModelClient, ModelJudge, bearer
from oloproof_runner.models import addresses
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

if TYPE_CHECKING:
    from oloproof_runner.net.retry import Attempt, Usage
    from oloproof_runner.runtime.environment import Environment

_WHOLE = (None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal")
# A lower count is that of a cached prompt's new part, or a made-up one.
_SMALLEST_WINDOW = 1024
_CACHED_INPUT = ("cache_creation_input_tokens", "cache_read_input_tokens")


class ChatJudge(ModelJudge):
    provider: Literal["openai", "openai_compatible", "anthropic"]
    model: str = Field(min_length=1)
    base_url: addresses.BaseUrl | None = None
    """Unset, the provider's own."""
    api_key_env: addresses.VariableName | None = None
    """The variable that holds the key. The default one goes only to its provider, or loopback."""
    timeout_s: float = Field(default=60, gt=0)
    """For one whole request."""

    @model_validator(mode="after")
    def _keys_stay_with_their_provider(self) -> Self:
        addresses.refuse_crossed_key(self.address, self.api_key_env)
        if self.key_variable is None and self.provider != "openai_compatible":
            raise ValueError(
                f"{self.vendor.key_variable} is not sent to another address unasked; "
                "name the variable that holds this base_url's key with api_key_env"
            )
        return self

    @property
    def vendor(self) -> addresses.Vendor:
        return addresses.ANTHROPIC if self.provider == "anthropic" else addresses.OPENAI

    @property
    def address(self) -> str:
        return self.base_url or self.vendor.base_url

    @property
    def key_variable(self) -> str | None:
        at_home = self.vendor.serves(self.address) or addresses.is_loopback(self.address)
        return self.api_key_env or (self.vendor.key_variable if at_home else None)

    @property
    def needs_key(self) -> bool:
        keyless = self.provider == "openai_compatible" and not self.vendor.serves(self.address)
        return self.api_key_env is not None or not keyless

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"base_url": addresses.portable(self.address)}


@dataclass(frozen=True)
class Reply:
    body: Any
    text: str
    ending: Any
    served_model: str

    def require_willing(self) -> None:
        refusal = pick(self.body, "choices.0.message.refusal")
        if self.ending in _REFUSED or (isinstance(refusal, str) and refusal):
            said = refusal if isinstance(refusal, str) and refusal else self.ending
            raise UnjudgedError("judge_refused", f"the judge refused: {said}")

    def require_whole(self) -> None:
        self.require_willing()
        if self.ending in _CUT_OFF:
            message = f"the reply was cut off ({self.ending}); raise max_tokens"
            raise UnjudgedError("judge_cut_off", message)
        if self.ending not in _WHOLE:
            raise UnjudgedError("judge_cut_off", f"the reply ended with {self.ending}")


class Chat:
    def __init__(self, judge: ChatJudge, environment: "Environment") -> None:
        self._model, self._anthropic = judge.model, judge.provider == "anthropic"
        self._prices = {price.model: price for price in environment.pricing}
        self._line = ModelClient(
            environment,
            judge.address,
            judge.timeout_s,
            _anthropic_headers if self._anthropic else bearer,
            judge.key_variable,
            needs_key=judge.needs_key,
        )

    async def ask(self, prompt: str, options: dict[str, Any], account: JudgmentUsage) -> Reply:
        body = {"model": self._model, "messages": [{"role": "user", "content": prompt}], **options}
        path = "/messages" if self._anthropic else "/chat/completions"

        async def attempt(this: "Attempt") -> Any:
            this.step.attributes["gen_ai.operation.name"] = "chat"
            found = await self._line.client.request(path, body)
            self._charge(found, this.usage)
            self._require_a_message(found)
            return found

        found = await self._line.ask(attempt, account)
        _require_whole_prompt(prompt, found)
        holder = found if self._anthropic else pick(found, "choices.0.message")
        ending = (
            found.get("stop_reason")
            if self._anthropic
            else pick(found, "choices.0").get("finish_reason")
        )
        served = self._line.model_name(found.get("model"))
        return Reply(found, _text(holder.get("content")), ending, served)

    def _require_a_message(self, found: Any) -> None:
        from oloproof_runner.models import error_bodies, finish_reasons

        if (ending := finish_reasons.of_reply(found)) and ending.retryable:
            raise ending.error(jsontext.readable(found))
        holder = found if self._anthropic else pick(found, "choices.0.message")
        if not isinstance(holder, dict) or (self._anthropic and "content" not in holder):
            message = f"the reply is no chat message: {jsontext.readable(found)}"
            raise error_bodies.failure("bad_reply", message, found)
        for part in (found, pick(found, "choices.0")):
            if error_bodies.reports_an_error(part):
                message = f"the reply reports an error: {jsontext.readable(found)}"
                raise error_bodies.failure("bad_reply", message, part)

    def _charge(self, found: Any, usage: "Usage") -> None:
        used = pick(found, "usage")
        if not isinstance(used, dict):
            return
        if self._anthropic:
            usage.add(used.get("input_tokens"), used.get("output_tokens"))
            for name in _CACHED_INPUT:
                usage.add(used.get(name))
        else:
            usage.add(used.get("prompt_tokens"), used.get("completion_tokens"))
        if price := self._prices.get(self._model) or self._prices.get(str(found.get("model"))):
            read = (usage.input_tokens or 0) * price.input_per_mtok
            written = (usage.output_tokens or 0) * price.output_per_mtok
            usage.add(cost_usd=(read + written) / 1e6)


def _require_whole_prompt(prompt: str, found: Any) -> None:
    """Ollama cuts a long prompt to its window in silence. A word takes at least one token."""
    read = pick(found, "usage.prompt_tokens")
    if type(read) is int and _SMALLEST_WINDOW <= read < (words := len(prompt.split())):
        message = (
            f"the judge read only {read:,} tokens of a prompt of {words:,} words; "
            "raise the context length of its server"
        )
        raise UnjudgedError("judge_prompt_cut", message)


def _anthropic_headers(key: str) -> dict[str, str]:
    return {"x-api-key": key, "anthropic-version": "2023-06-01"}


def _text(content: Any) -> str:
    """Of a list of blocks, only the text ones: thinking carries no verdict."""
    if isinstance(content, list):
        blocks = (b for b in content if isinstance(b, dict) and b.get("type", "text") == "text")
        return "".join(b["text"] for b in blocks if isinstance(b.get("text"), str))
    return content if isinstance(content, str) else ""
