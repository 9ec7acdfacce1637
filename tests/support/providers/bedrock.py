"""Amazon Bedrock's Converse API, which checks a request's Signature Version 4."""

import hashlib
import hmac
import re
from datetime import UTC, datetime, timedelta
from functools import cache, reduce
from urllib.parse import quote, unquote

from support.providers.anthropic import claude_objection, claude_thinks
from support.providers.base import KEY, THOUGHT, Chat, Model, RefusalError, StandIn, text_in

ACCESS_KEY_ID = "AKIASTANDIN000000000"
REGION = "us-east-1"
PROFILE_ARN = f"arn:aws:bedrock:{REGION}:123456789012:application-inference-profile/a1b2c3"
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


@cache
def _service_model():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    return ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))


def shape_errors(value, shape_name):
    """Return how `value` departs from a shape of botocore's service model, or an empty string."""
    from botocore.validate import ParamValidator

    shape = _service_model().shape_for(shape_name)
    report = ParamValidator().validate(value, shape).generate_report()
    return report or "; ".join(_broken_constraints(value, shape, shape_name))


def _broken_constraints(value, shape, where):
    """Yield the enums, maximums and patterns that are broken, which botocore leaves to AWS."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, item in value.items():
            yield from _broken_constraints(item, shape.members[name], f"{where}.{name}")
    elif shape.type_name == "list":
        for at, item in enumerate(value):
            yield from _broken_constraints(item, shape.member, f"{where}.{at}")
    rules = shape.metadata
    size = len(value) if isinstance(value, str | list | dict) else value
    if (
        ("enum" in rules and value not in rules["enum"])
        or ("max" in rules and size > rules["max"])
        or ("pattern" in rules and not re.fullmatch(rules["pattern"], value))
    ):
        yield f"Value at '{where}' failed to satisfy constraint"


def _signature(call, secret, scope, signed_headers):
    path, _, query = call.path.partition("?")
    pairs = [pair.partition("=")[::2] for pair in query.split("&") if pair]
    pairs = sorted([quote(unquote(text), safe="") for text in pair] for pair in pairs)
    names = signed_headers.split(";")
    request = [
        call.method,
        # Every service but S3 encodes the path a second time.
        quote(path),
        "&".join(map("=".join, pairs)),
        "".join(f"{name}:{' '.join(call.headers.get(name, '').split())}\n" for name in names),
        signed_headers,
        hashlib.sha256(call.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    signed = "\n".join(["AWS4-HMAC-SHA256", call.headers["x-amz-date"], scope, digest])
    steps = [step.encode() for step in (*scope.split("/"), signed)]
    key = f"AWS4{secret}".encode()
    return reduce(lambda key, step: hmac.digest(key, step, "sha256"), steps, key).hex()


class Bedrock(StandIn):
    """`key` is the secret access key, and also passes as a Bedrock API key."""

    provider = "bedrock"
    prefix = ""
    older, reasoning = "amazon.nova-lite-v1:0", "us.anthropic.claude-sonnet-5"
    models = {
        older: Model("nova-lite", max_output=10_000),
        "meta.llama3-8b-instruct-v1:0": Model("llama3-8b", max_output=2048),
        "anthropic.claude-3-haiku-20240307-v1:0": Model("claude-3-haiku", max_output=4096),
        "us.anthropic.claude-haiku-4-5-20251001-v1:0": Model("claude-haiku-4-5", max_output=64_000),
        reasoning: Model("claude-sonnet-5", reasons=True),
        PROFILE_ARN: Model("claude-sonnet-5", reasons=True),
    }

    def __init__(self, answer="Paris", *, key=KEY, session_token=None, region=REGION, **more):
        super().__init__(answer, key=key, **more)
        self.session_token, self.region = session_token, region

    @property
    def variables(self):
        token = {"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {}
        return token | {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": self.key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def error(self, status, kind, message):
        kind += ":http://internal.amazon.com/coral/com.amazon.bedrock/"
        return RefusalError(status, {"message": message}, {"x-amzn-ErrorType": kind})

    def invalid(self, message):
        return self.error(400, "ValidationException", message)

    def accept(self, call):
        route = re.fullmatch("/model/([^/]+)/converse", call.path.partition("?")[0])
        if call.method != "POST" or not route:
            raise self.error(404, "UnknownOperationException", "Unknown operation")
        self._check_signature(call)
        name, body = unquote(route[1]), self.read_json(call)
        if f"us.{name}" in self.models:
            raise self.invalid(
                f"Invocation of model ID {name} with on-demand throughput isn't supported. Retry "
                "your request with the ID or ARN of an inference profile that contains this model."
            )
        if not (model := self.models.get(name)):
            raise self.invalid("The provided model identifier is invalid.")
        if errors := shape_errors(body | {"modelId": name}, "ConverseRequest"):
            raise self.invalid(f"1 validation error detected: {errors}")
        self._check_messages(body)
        config = body.get("inferenceConfig", {})
        thinks = self._check_parameters(config, body.get("additionalModelRequestFields"), model)
        if not self.has_credit:
            message = (
                "Model access is denied due to INVALID_PAYMENT_INSTRUMENT:A valid payment "
                "instrument must be provided."
            )
            raise self.error(403, "AccessDeniedException", message)
        tools = body.get("toolConfig", {}).get("tools", [])
        return Chat(
            call,
            name,
            text_in(body.get("system")),
            [(each["role"], text_in(each["content"])) for each in body["messages"]],
            [tool["toolSpec"]["name"] for tool in tools if "toolSpec" in tool],
            config.get("maxTokens"),
            config.get("temperature"),
            thinks,
        )

    def _check_signature(self, call):
        header = call.headers.get("authorization", "")
        if header.startswith("Bearer "):
            if header != f"Bearer {self.key}":
                message = "Authentication failed: Please make sure your API Key is valid."
                raise self.error(403, "AccessDeniedException", message)
            return
        if not (parts := _AUTHORIZATION.fullmatch(header)) or "x-amz-date" not in call.headers:
            message = "Missing Authentication Token"
            raise self.error(403, "MissingAuthenticationTokenException", message)
        key_id, scope, signed_headers, signature = parts.groups()
        token, date = call.headers.get("x-amz-security-token"), call.headers["x-amz-date"]
        if (key_id, token) != (ACCESS_KEY_ID, self.session_token):
            message = "The security token included in the request is invalid."
            raise self.error(403, "UnrecognizedClientException", message)
        if scope != f"{date[:8]}/{self.region}/bedrock/aws4_request":
            message = "Credential should be scoped to a valid region and to service 'bedrock'."
        elif abs(datetime.now(UTC) - datetime.fromisoformat(date)) > timedelta(minutes=5):
            message = f"Signature expired: {date}"
        elif "host" not in signed_headers.split(";") or signature != _signature(
            call, self.key, scope, signed_headers
        ):
            message = (
                "The request signature we calculated does not match the signature you provided. "
                "Check your AWS Secret Access Key and signing method."
            )
        else:
            return
        raise self.error(403, "InvalidSignatureException", message)

    def _check_messages(self, body):
        roles = [each["role"] for each in body.get("messages", [])]
        if roles[:1] != ["user"]:
            raise self.invalid("A conversation must start with a user message.")
        if any(role != ("user", "assistant")[at % 2] for at, role in enumerate(roles)):
            raise self.invalid("A conversation must alternate between user and assistant roles.")
        waiting = set()
        for at, each in enumerate(body["messages"]):
            blocks = each["content"]
            if not blocks or any(not block.get("text", "-").strip() for block in blocks):
                raise self.invalid(f"The text field in the ContentBlock at messages.{at} is blank.")
            uses, results = (
                {block[kind]["toolUseId"] for block in blocks if kind in block}
                for kind in ("toolUse", "toolResult")
            )
            if uses and "toolConfig" not in body:
                raise self.invalid(
                    "The toolConfig field must be defined when using toolUse and toolResult "
                    "content blocks."
                )
            if results != waiting:
                raise self.invalid(f"Expected toolResult blocks at messages.{at}.content")
            waiting = uses
        for at, tool in enumerate(body.get("toolConfig", {}).get("tools", [])):
            if (
                "toolSpec" in tool
                and tool["toolSpec"]["inputSchema"]["json"].get("type") != "object"
            ):
                where = f"toolConfig.tools.{at}.toolSpec.inputSchema.json.type"
                raise self.invalid(f"The value at {where} must be one of the following: object.")

    def _check_parameters(self, config, additional, model):
        """Refuse what this model does not take, and return whether it will think."""
        if config.get("maxTokens", 0) > model.max_output:
            raise self.invalid(
                f"The maximum tokens you requested exceeds the model limit of {model.max_output}. "
                f"Try again with a maximum tokens value that is lower than {model.max_output}."
            )
        if not model.served.startswith("claude"):
            return model.reasons
        names = {"maxTokens": "max_tokens", "temperature": "temperature", "topP": "top_p"}
        native = {names[name]: value for name, value in config.items() if name in names}
        native = {"max_tokens": model.max_output} | native | (additional or {})
        if objection := claude_objection(native, model):
            raise self.invalid(f"The model returned the following errors: {objection}")
        return claude_thinks(native, model)

    def encode(self, chat, reply):
        content = [{"text": reply.text}] if reply.text else []
        if reply.thinking_tokens:
            thought = {"reasoningText": {"text": THOUGHT, "signature": "c2ln"}}
            content.insert(0, {"reasoningContent": thought})
        for at, (name, arguments) in enumerate(reply.tool_calls):
            use = {"toolUseId": f"tooluse_{at}", "name": name, "input": arguments}
            content.append({"toolUse": use})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reply.stop_reason,
            "usage": {
                "inputTokens": reply.input_tokens,
                "outputTokens": reply.output_tokens,
                "totalTokens": reply.input_tokens + reply.output_tokens,
            },
            "metrics": {"latencyMs": 1},
        }
