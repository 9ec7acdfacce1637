"""The ways to call a system under test."""

from typing import TYPE_CHECKING

from oloproof_runner.systems.base import System

if TYPE_CHECKING:
    from oloproof_runner.config.experiment import Intervention
    from oloproof_runner.runtime.environment import Environment


async def open_system(
    environment: "Environment", intervention: "Intervention | None" = None
) -> System:
    """Make the configured system ready for calls, or raise ConfigError.

    Whatever it opens is closed with `environment.resources`.
    """
    config = environment.config.system
    if config.http is not None:
        from oloproof_runner.systems.http import HttpSystem

        return HttpSystem(environment, config.http)
    if config.recorded is not None:
        from oloproof_runner.systems.recorded import RecordedSystem

        return RecordedSystem(environment, config.recorded)
    if config.rag is not None:
        from oloproof_runner.systems.staged import StagedSystem

        loaded = await environment.host.load(config.rag.object, "rag")
        if intervention and intervention.reranker:
            await environment.host.load(intervention.reranker, "reranker")
        return StagedSystem(environment, loaded, intervention)
    from oloproof_runner.systems.function import FunctionSystem

    assert config.callable is not None
    loaded = await environment.host.load(config.callable, "system")
    return FunctionSystem(environment, config.callable, loaded)
