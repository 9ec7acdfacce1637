"""Finds the cases of a rule's metadata scope in the rows, at the time of the decision.

So a scope needs no declaration, and a run that is older than its rule is decided like a new one.
"""

from collections.abc import Iterable

from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.run_record import Run
from oloproof_runner.store import StoredRun
from oloproof_runner.store.observations import observe
from oloproof_runner.store.queries.inputs import stored_scenarios


def observe_for(stored: StoredRun, policy: ReleasePolicy | None) -> Observations:
    """Return a run's observations, with the cases of each metadata scope that a rule names."""
    scopes = RowScopes.of(policy, stored.run.slices)
    return with_scopes(observe(stored), stored.run, scopes, stored_scenarios(stored))


def with_scopes(
    observed: Observations, run: Run, scopes: RowScopes, rows: Iterable[tuple[int, Scenario]]
) -> Observations:
    """Return the observations with these scopes in place of any recorded spelling of them.

    Unless every row is given, the scopes hold no case, since a part must not pass for the whole.
    """
    if not scopes:
        return observed
    slices = {scope: at for scope, at in observed.slices.items() if not scopes.covers(scope)}
    members, n_rows = dict[str, list[int]](), 0
    for position, row in rows:
        n_rows += 1
        for scope in scopes.holding(row):
            members.setdefault(scope, []).append(position)
    if n_rows == run.n_cases:
        slices |= {scope: sorted(positions) for scope, positions in members.items()}
    return observed.model_copy(update={"slices": dict(sorted(slices.items()))})
