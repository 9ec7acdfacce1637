"""Records what a run's Python code used: variables, local servers, and the files it changed."""

from dataclasses import replace

from oloproof_runner.cache.reuse import Cache, ReuseConditions
from oloproof_runner.cache.selection_bias import counts_errors, times_calls
from oloproof_runner.cache.variables import (
    EVALUATOR_STATE,
    RETRIEVER_STATE,
    STATES,
    SYSTEM_STATE,
    variable_digest,
)
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.records import FileRead, VariableRead
from oloproof_runner.store.database import Connection
from oloproof_runner.store.journal_import import parse_run
from oloproof_runner.systems.function import PythonSystem
from oloproof_runner.values import jsontext

_LISTED = "id IN (SELECT unnest(?::JSON::VARCHAR[]))"


def reuse_conditions(setup: RunSetup) -> ReuseConditions:
    """Return what an earlier run must match for this run to reuse its results."""
    host, system, policy = setup.environment.host, setup.system, setup.project.policy
    states = {}
    if host.evaluator_states:
        states[EVALUATOR_STATE] = jsontext.digest(sorted(set(host.evaluator_states.values())))
    if isinstance(system, PythonSystem):
        states[SYSTEM_STATE] = system.loaded.state
        states[RETRIEVER_STATE] = system.loaded.retriever_state
    elif system.variable_names:
        states[SYSTEM_STATE] = ""
    counts = counts_errors(setup.project.config.metric_specs(), policy)
    versions = frozenset(host.evaluator_states)
    variables = setup.system_environment.host.dependencies.variables
    return ReuseConditions(variables, states, versions, counts, host.dependencies.variables)


class DependencyLog:
    def __init__(self, setup: RunSetup) -> None:
        self._setup, self.conditions = setup, reuse_conditions(setup)
        self._system_host = setup.system.host if isinstance(setup.system, PythonSystem) else None
        self.hosts = list(dict.fromkeys(filter(None, (setup.environment.host, self._system_host))))
        for host in self.hosts:
            host.counts_errors = self.conditions.counts_errors
            host.times_calls = times_calls(setup.project.config.metric_specs())
        self._records: list[FileRead | VariableRead] = [
            VariableRead(name=name, digest=digest)
            for name, digest in self.conditions.states.items()
        ]
        self._records += (
            VariableRead(
                name=name, digest=variable_digest(name, self.conditions.variables), by_name=True
            )
            for name in setup.system.variable_names
        )
        self._n_servers = -1

    def inherit(self, connection: Connection, cache: Cache) -> None:
        """Copy the dependencies of the cached results into this run, as theirs may be pruned."""
        called = jsontext.dumps([*cache.executions.sources, *cache.retrievals.sources])
        self._inherit_variables(connection, called, judging=False)
        if self.conditions.python_versions:
            judged = jsontext.dumps(list(cache.python_evaluator_runs))
            self._inherit_variables(connection, judged, judging=True)
        if self._system_host is not None:
            query = f"SELECT record FROM runs WHERE {_LISTED}"
            for (record,) in connection.execute(query, [called]).fetchall():
                self._system_host.dependencies.servers.update(parse_run(record).local_servers or ())

    def inherit_servers(self, servers: list[str]) -> None:
        if self._system_host is not None:
            self._system_host.dependencies.servers.update(servers)

    def _inherit_variables(self, connection: Connection, run_ids: str, *, judging: bool) -> None:
        query = f"""SELECT DISTINCT name, digest, by_name FROM variable_reads
            WHERE run IN (SELECT number FROM runs WHERE {_LISTED}) AND (? OR NOT judging)"""
        self._records += (
            VariableRead(name=name, digest=digest, by_name=by_name, judging=judging)
            for name, digest, by_name in connection.execute(query, [run_ids, judging]).fetchall()
            if name not in STATES
        )

    def take_records(self) -> list[FileRead | VariableRead]:
        """Return the records that are new since the last call."""
        records, self._records = self._records, []
        for host in self.hosts:
            found = host.dependencies.take_records()
            records += (
                found if host is self._system_host else (replace(r, judging=True) for r in found)
            )
        return records

    def take_servers(self) -> list[str] | None:
        """Return every local server that a Python system has used, or None if none is new."""
        if self._system_host is None or self._n_servers == len(
            self._system_host.dependencies.servers
        ):
            return None
        self._n_servers = len(self._system_host.dependencies.servers)
        return sorted(self._system_host.dependencies.servers)

    def files_as_left(self) -> list[FileRead]:
        """Return the final digest of each file that the run both depended on and wrote to."""
        setup = self._setup
        imported = [*setup.system.record.files, *(p for one in setup.evaluators for p in one.files)]
        return [read for host in self.hosts for read in host.dependencies.as_left(imported)]
