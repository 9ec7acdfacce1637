"""The model providers by name, collected from the modules in `providers/`."""

import pkgutil
from importlib import import_module

from oloproof_runner.models import providers
from oloproof_runner.models.base import ChatProvider, Provider
from oloproof_runner.net.urls import origin_of


def _collect() -> dict[str, Provider]:
    found: dict[str, Provider] = {}
    for module in pkgutil.iter_modules(providers.__path__, f"{providers.__name__}."):
        for provider in import_module(module.name).PROVIDERS:
            if found.setdefault(provider.name, provider) is not provider:
                raise ValueError(f"{module.name} repeats the provider name {provider.name!r}")
    return found


PROVIDERS = _collect()
CHAT_PROVIDERS = {name: one for name, one in PROVIDERS.items() if isinstance(one, ChatProvider)}


def default_key_origins() -> dict[str, str]:
    """Map each provider's key variable to the origin of its default address."""
    return {
        one.key_variable: origin
        for one in PROVIDERS.values()
        if one.key_variable and (origin := origin_of(one.default_url or ""))
    }
