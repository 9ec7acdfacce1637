"""Azure OpenAI: Chat Completions on a resource's own host, where `model` names a deployment."""

import re
from typing import Any
from urllib.parse import quote, urlsplit

from oloproof_runner.models.providers.openai import OpenAIChat

_HOST = re.compile(r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)\.?")
_DEPLOYMENT_PATH = re.compile(r"/deployments/[^/]+$")


class AzureOpenAI(OpenAIChat):
    own_keys = ("api_version",)

    def headers(self, key: str) -> dict[str, str]:
        return {"api-key": key} if key else {}

    def owns_host(self, url: str) -> bool:
        return bool(_HOST.fullmatch(urlsplit(url).hostname or ""))

    def is_default_origin(self, url: str) -> bool:
        return url.startswith("https://") and self.owns_host(url)

    def check(self, config: Any) -> None:
        if not config.base_url:
            raise ValueError("azure_openai needs base_url, like https://NAME.openai.azure.com")
        if _DEPLOYMENT_PATH.search(config.base_url) and "api-version" not in config.query:
            raise ValueError(
                "a deployment's URL needs `api_version: 2024-10-21` or a later version; "
                "add it, or end base_url at the host"
            )

    def address(self, config: Any) -> str:
        """Return the v1 API, or the deployment's own path if the query gives a dated version."""
        url: str = (config.base_url or "").removesuffix("/chat/completions")
        if not url or url.endswith("/v1") or _DEPLOYMENT_PATH.search(url):
            return url
        root = f"{url.removesuffix('/openai')}/openai"
        if config.query.get("api-version", "v1") in ("v1", "preview"):
            return f"{root}/v1"
        return f"{root}/deployments/{quote(config.model, safe='')}"


PROVIDERS = (AzureOpenAI("azure_openai", key_variable="AZURE_OPENAI_API_KEY"),)
