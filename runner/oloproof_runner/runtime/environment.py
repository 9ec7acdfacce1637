"""What the system and the evaluators of one run share."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.evaluators.time_limit import TimeLimit
from oloproof_runner.hosts.base import Host
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.settings import Settings


@dataclass
class Environment:
    root: Path
    config: SuiteConfig
    settings: Settings
    host: Host
    """Where the user's Python runs."""
    variables: Mapping[str, str]
    """The environment variables that `${NAME}` and `api_key_env` may read."""
    meter: BudgetMeter
    resources: AsyncExitStack
    """Closed when the run ends."""
    secrets: Secrets = field(default_factory=Secrets)
    proxied: bool = True
    """Whether the machine's proxy variables apply."""

    def __post_init__(self) -> None:
        self.secrets.add_variables(self.variables)
        self.host.dependencies.secrets = self.secrets
        if self.config.concurrency.system == 1:
            self.host.serial_roles |= {"system", "rag", "reranker"}
        if self.config.concurrency.judge == 1:
            self.host.serial_roles.add("evaluator")

    @cached_property
    def time_limit(self) -> TimeLimit:
        limit = TimeLimit(self.root, self.settings)
        self.resources.push_async_callback(limit.close)
        return limit
