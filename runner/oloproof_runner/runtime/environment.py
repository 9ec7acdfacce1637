"""The settings and resources that the system and the evaluators of one run share."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import ProviderError
from oloproof_runner.hosts.base import Host
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.runtime.concurrency import Concurrency
from oloproof_runner.runtime.pacing.pacer import Pacers
from oloproof_runner.runtime.pricing import Price, Prices
from oloproof_runner.settings import Settings

T = TypeVar("T")


@dataclass
class Environment:
    root: Path
    settings: Settings
    host: Host
    """Where the user's Python runs."""
    variables: Mapping[str, str]
    """The environment variables that `${NAME}` and `api_key_env` may read."""
    meter: BudgetMeter
    resources: AsyncExitStack
    """Closed when the run ends."""
    concurrency: Concurrency = field(default_factory=Concurrency)
    pricing: Sequence[Price] = ()
    evaluators: Sequence[Model] = ()
    """Every evaluator of the run, for a judge whose version must differ from the others'."""
    secrets: Secrets = field(default_factory=Secrets)
    proxied: bool = True
    """Whether the machine's proxy variables apply."""
    is_users_machine: bool = False
    """Whether the machine's own cloud identity may be used. Not so in a service or a job."""
    unusable_keys: list[ProviderError] = field(default_factory=list)
    """An error for each model whose key is unset or invalid. With any, the system is not called."""
    reads_cost: bool = False
    """Whether a metric reads the system's cost."""
    cost_ceiling_usd: float = math.inf
    """The highest ceiling of a cost metric."""
    pacers: Pacers = field(default_factory=Pacers)
    _shared: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.secrets.add_variables(self.variables)
        self.host.dependencies.secrets = self.secrets
        if self.concurrency.system == 1:
            self.host.serial_roles |= {"system", "rag", "reranker"}
        if self.concurrency.judge == 1:
            self.host.serial_roles.add("evaluator")

    @cached_property
    def prices(self) -> Prices:
        return Prices(self.pricing)

    def shared(self, factory: Callable[["Environment"], T]) -> T:
        """Return `factory(self)`, which is called only once in a run.

        The factory is the key, so pass a class or a module-level function, never a lambda.
        """
        if factory not in self._shared:
            self._shared[factory] = factory(self)
        return cast(T, self._shared[factory])
