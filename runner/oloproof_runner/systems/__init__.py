"""The ways to call a system under test."""

from typing import TYPE_CHECKING

from oloproof_runner.systems.base import System

if TYPE_CHECKING:
    from oloproof_runner.environment import Environment


async def open_system(environment: "Environment") -> System:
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
    from oloproof_runner.systems.function import FunctionSystem

    assert config.callable is not None
    loaded = await environment.host.load(config.callable, "system")
    return FunctionSystem(environment, config.callable, loaded)
