"""Azure OpenAI, on its `/openai/v1` path and on the dated path of a deployment."""

import re

from support.providers.base import RefusalError
from support.providers.openai import OpenAIChat

API_VERSIONS = (
    "2024-02-01",
    "2024-06-01",
    "2024-10-21",
    "2024-12-01-preview",
    "2025-01-01-preview",
    "2025-04-01-preview",
)


def _gateway_error(status, code, message):
    return RefusalError(status, {"error": {"code": code, "message": message}})


class AzureOpenAI(OpenAIChat):
    provider = "azure_openai"
    key_variable = "AZURE_OPENAI_API_KEY"
    prefix = ""
    # A deployment's name is its owner's choice, and need not say which model it runs.
    older, reasoning = "support-eu", "grader-eu"
    models = OpenAIChat.models | {
        older: OpenAIChat.models[OpenAIChat.older],
        reasoning: OpenAIChat.models[OpenAIChat.reasoning],
    }

    def route(self, call):
        path, version = call.request.path, call.request.query.get("api-version")
        dated = re.fullmatch("/openai/deployments/([^/]+)/chat/completions", path)
        if call.method == "POST" and dated and version in API_VERSIONS:
            return dated[1]
        if call.method != "POST" or path != "/openai/v1/chat/completions":
            raise _gateway_error(404, "404", "Resource not found")
        if version not in (None, "v1", "preview"):
            raise _gateway_error(400, "BadRequest", "API version not supported")
        return None

    def check_key(self, call):
        sent = call.headers.get("api-key"), call.headers.get("authorization")
        if sent[0] != self.key and sent[1] != f"Bearer {self.key}":
            message = (
                "Access denied due to invalid subscription key or wrong API endpoint. Make sure "
                "to provide a valid key for an active subscription and use a correct regional API "
                "endpoint for your resource."
            )
            raise _gateway_error(401, "401", message)

    def unknown_model(self, name):
        message = "The API deployment for this resource does not exist."
        return _gateway_error(404, "DeploymentNotFound", message)

    def read(self, call, body, model):
        version = call.request.query.get("api-version", "v1")
        if version < "2024-12-01" and re.match(r"o\d", model.served):
            message = (
                f"Model {body['model']} is enabled only for api versions 2024-12-01-preview and "
                "later"
            )
            raise _gateway_error(400, "BadRequest", message)
        if version < "2024-09-01" and "max_completion_tokens" in body:
            raise self.invalid("Unrecognized request argument supplied: max_completion_tokens")
        return super().read(call, body, model)

    def encode(self, chat, reply):
        body, safe = super().encode(chat, reply), {"hate": {"filtered": False, "severity": "safe"}}
        body["choices"][0]["content_filter_results"] = safe
        body["prompt_filter_results"] = [{"prompt_index": 0, "content_filter_results": safe}]
        return body
