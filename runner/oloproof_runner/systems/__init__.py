"""The ways to call a system under test."""

from typing import TYPE_CHECKING

from oloproof_runner.systems.base import System

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.config import SystemConfig
    from oloproof_runner.systems.intervention import Intervention


async def open_system(
    config: "SystemConfig", environment: "Environment", intervention: "Intervention | None" = None
) -> System:
    """Make the configured system ready for calls, or raise ConfigError.

    Whatever it opens is closed with `environment.resources`.
    """
    if config.http is not None:
        from oloproof_runner.systems.http import HttpSystem

        return HttpSystem(config, environment, config.http)
    if config.recorded is not None:
        from oloproof_runner.systems.recorded import RecordedSystem

        return RecordedSystem(config, environment, config.recorded)
    if config.rag is not None:
        from oloproof_runner.systems.staged import StagedSystem

        loaded = await environment.host.load(config.rag.object, "rag")
        if intervention and intervention.reranker:
            await environment.host.load(intervention.reranker, "reranker")
        return StagedSystem(config, environment, loaded, intervention)
    from oloproof_runner.systems.function import FunctionSystem

    assert config.callable is not None
    loaded = await environment.host.load(config.callable, "system")
    return FunctionSystem(config, environment, config.callable, loaded)
