"""How a model's address enters a judge's version, where a loopback port is left out."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from oloproof_runner.models.registry import PROVIDERS
from oloproof_runner.net.urls import is_loopback_url


def portable_url(url: str) -> str:
    """Return the URL without a loopback host and port, which differ between a laptop and CI."""
    return f"loopback:{urlsplit(url).path}" if is_loopback_url(url) else url


def model_options(options: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return a judge's options, and those of each model in them, such as a cascade's stages."""
    nested = (options.get(key) for key in ("first", "then", "judge", "embeddings"))
    return [options, *(one for one in nested if isinstance(one, Mapping))]


def loopback_urls(options: Mapping[str, Any]) -> list[str]:
    """Return the loopback URLs in a judge's options, including those of its nested models."""
    return [url for url in map(_address, model_options(options)) if url and is_loopback_url(url)]


def _address(options: Mapping[str, Any]) -> str | None:
    provider = PROVIDERS.get(str(options.get("provider")))
    return options.get("base_url") or (provider.default_url if provider else None)
