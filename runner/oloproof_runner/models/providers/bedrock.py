"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.models.base import (
    SYSTEM_ROLES,
    ChatMessage,
    ChatProvider,
    ChatRequest,
    Sign,
    ToolCall,
    parse_arguments,
    text_of,
    without_none,
)
from oloproof_runner.net.retry import Usage
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.runtime.cached_tokens import cached_tokens
from oloproof_runner.values.dotted_paths import pick

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

# A region becomes part of a host name, so nothing else may pass for one.
_REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+")
_HOST = re.compile(
    rf"(?:vpce-[\w-]+\.)?bedrock-runtime(?:-fips)?(?:\.({_REGION.pattern}))?"
    r"\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)\.?"
)
_ARN = re.compile(rf"arn:[\w-]+:\w+:({_REGION.pattern}):")


class BedrockConverse(ChatProvider):
    max_tokens_paths = ("inferenceConfig.maxTokens",)
    temperature_path = "inferenceConfig.temperature"
    reserved_keys = ("modelId", "messages", "system", "promptVariables")
    own_keys = ("region",)
    signing_variables = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

    def owns_host(self, url: str) -> bool:
        return bool(_HOST.fullmatch(urlsplit(url).hostname or ""))

    def is_default_origin(self, url: str) -> bool:
        return url.startswith("https://") and self.owns_host(url)

    def check(self, config: Any) -> None:
        if config.region and not _REGION.fullmatch(config.region):
            raise ValueError("region is not an AWS region; write it like us-east-1")
        url = self.address(config)
        if not (self.is_default_origin(url) or is_loopback_url(url) or _names_a_key(config)):
            raise ValueError(
                "AWS credentials are used only for Bedrock's own addresses; "
                "set api_key_env to the variable that holds the key for this base_url"
            )

    def address(self, config: Any) -> str:
        """Return the region's endpoint. One without a region is never called: see `located`."""
        region = _region(config)
        domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
        host = ".".join(filter(None, ("bedrock-runtime", region, domain)))
        return config.base_url or f"https://{host}"

    def located(self, config: Any, environment: "Environment") -> Any:
        if _region(config) or (config.base_url and _has_key(config, environment)):
            return config
        from oloproof_runner.models.aws import default_region

        if not _REGION.fullmatch(region := default_region(environment)):
            advice = "Add `region`, such as us-east-1, or set AWS_REGION."
            raise ConfigError(Problem("bedrock needs an AWS region", suggestion=advice))
        return config.model_copy(update={"region": region})

    def signer(self, config: Any, environment: "Environment") -> Sign | None:
        if _has_key(config, environment):
            return None
        from oloproof_runner.models.aws import Signer

        return Signer(environment, "bedrock", _region(config), config.timeout_s).sign

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        system = [m for m in request.messages if m["role"] in SYSTEM_ROLES]
        tools = [_tool(tool["function"]) for tool in request.tools]
        limits = without_none(maxTokens=request.max_tokens, temperature=request.temperature)
        return f"/model/{quote(model, safe='')}/converse", without_none(
            system=[block for message in system for block in _blocks(message)] or None,
            messages=_turns([m for m in request.messages if m["role"] not in SYSTEM_ROLES]),
            inferenceConfig=limits or None,
            toolConfig={"tools": tools} if tools else None,
        )

    def read_message(self, body: Any) -> ChatMessage | None:
        if not isinstance(content := pick(body, "output.message.content"), list):
            return None
        uses = (use for block in content if isinstance(use := pick(block, "toolUse"), dict))
        thoughts = (pick(block, "reasoningContent.reasoningText.text") for block in content)
        return ChatMessage(
            "".join(map(_text, content)),
            body.get("stopReason"),
            # Only a prompt router names the model. The rest of its ARN names the account.
            text_of(pick(body, "trace.promptRouter.invokedModelId")).rpartition("/")[2],
            reasoning="".join(map(text_of, thoughts)),
            tool_calls=[
                ToolCall(text_of(use.get("name")), use.get("input"), text_of(use.get("toolUseId")))
                for use in uses
                if use.get("type") != "server_tool_use"
            ],
        )

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage = Usage()
        usage.add(reported.get("inputTokens"), reported.get("outputTokens"))
        usage.add(cached_tokens(reported).uncounted or None)
        return usage


def _region(config: Any) -> str:
    """Return the region that the config names, by its key, its address or its model's ARN."""
    host = _HOST.fullmatch(urlsplit(config.base_url or "").hostname or "")
    arn = _ARN.match(config.model)
    return config.region or (host and host[1]) or (arn and arn[1]) or ""


def _names_a_key(config: Any) -> bool:
    return bool(config.api_key_env) or "authorization" in map(str.lower, config.headers)


def _has_key(config: Any, environment: "Environment") -> bool:
    """Whether a Bedrock API key is sent, in place of a signature."""
    return _names_a_key(config) or bool(environment.variables.get(config.key_variable, "").strip())


def _turns(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Join consecutive messages of one role, since the API requires the roles to alternate."""
    by_role = groupby(messages, lambda m: "assistant" if m["role"] == "assistant" else "user")
    return [
        {"role": role, "content": [block for message in group for block in _blocks(message)]}
        for role, group in by_role
    ]


def _blocks(message: Mapping[str, Any]) -> list[Any]:
    content = message.get("content") or ""
    blocks = list(map(_block, content)) if isinstance(content, list) else [{"text": content}]
    if message["role"] == "tool":
        return [{"toolResult": {"toolUseId": message["tool_call_id"], "content": blocks}}]
    # The API rejects a blank text.
    blocks = [b for b in blocks if not isinstance(text := pick(b, "text"), str) or text.strip()]
    return [*blocks, *map(_tool_use, message.get("tool_calls") or ())]


def _block(part: Any) -> Any:
    """Translate a text or an inline image. The server checks any other part."""
    if image := re.match(r"data:image/(\w+);base64,", url := text_of(pick(part, "image_url.url"))):
        return {"image": {"format": image[1], "source": {"bytes": url[image.end() :]}}}
    return {"text": part.get("text")} if pick(part, "type") == "text" else part


def _tool_use(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call["function"]
    arguments = parse_arguments(function.get("arguments", {}))
    return {"toolUse": {"toolUseId": call["id"], "name": function["name"], "input": arguments}}


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    spec = without_none(
        name=function["name"],
        description=function.get("description") or None,
        inputSchema={"json": function.get("parameters") or {"type": "object", "properties": {}}},
        strict=function.get("strict"),
    )
    return {"toolSpec": spec}


def _text(block: Any) -> str:
    return text_of(pick(block, "text")) or text_of(pick(block, "citationsContent.content"))


PROVIDERS = (BedrockConverse("bedrock", key_variable="AWS_BEARER_TOKEN_BEDROCK"),)
