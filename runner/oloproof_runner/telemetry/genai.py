"""The attributes of a model call, by OpenTelemetry's GenAI conventions."""

from oloproof_runner.telemetry.spans import Attributes

EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_EVENT = "gen_ai.evaluation.result"
REQUEST_MODEL, RESPONSE_MODEL = "gen_ai.request.model", "gen_ai.response.model"
_OPERATION = "gen_ai.operation.name"
# The conventions name a provider after its API. Any that is not here keeps our name for it.
_PROVIDER_NAMES = {
    "openai_responses": "openai",
    "openai_compatible": "openai",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
}


def model_call(operation: str, provider: str, model: str) -> Attributes:
    """Return the attributes known before the call. `model` must be from `safe_model_name`."""
    return {
        _OPERATION: operation,
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        REQUEST_MODEL: model,
    }


def span_name(attributes: Attributes) -> str | None:
    """Return the name of a model call's span, such as `chat gpt-5-mini`, or None for any other."""
    if _OPERATION not in attributes:
        return None
    model = attributes.get(REQUEST_MODEL) or attributes.get(RESPONSE_MODEL, "")
    return f"{attributes[_OPERATION]} {model}".strip()
