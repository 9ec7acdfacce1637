"""How many replicates a run has, when its answers were recorded earlier."""

from oloproof_gatekeeper.observations import MetricKind
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run
from oloproof_runner.systems.kind import AnswerSource


def declared_replicates(config: SuiteConfig) -> int | None:
    return config.replicates if "replicates" in config.model_fields_set else None


def answers_in(source: Run, config: SuiteConfig) -> int | None:
    """Return how many answers a case has in a run that stands in for the config's recording."""
    return source.replicates if config.system.kind.source is AnswerSource.RECORDING else None


def run_replicates(config: SuiteConfig, n_recorded: int | None) -> int:
    """Return the run's replicates. `n_recorded` is the most answers that a recorded case has.

    One answer is one trial whatever `replicates` says, since that may be meant for a live system
    with which the recording is compared.
    """
    if n_recorded != 1:
        return declared_replicates(config) or n_recorded or config.replicates
    message = "every_replicate needs several answers per case, but the recording has only one"
    steady = [one.id for one in config.metrics if one.type == MetricKind.EVERY_REPLICATE]
    if steady:
        raise ConfigError(*(Problem(message, key=name) for name in steady))
    return 1
