"""The record of a run as a whole. Each field declares whether it may leave the machine."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus, Trust
from oloproof_runner.egress import Egress, EgressMap, Open, Private
from oloproof_runner.records import Rates

RUN_ID = re.compile(r"run_[0-9A-Z]{26}")


# The `kind` of an imported run's system, and the `type` of a scorer that may have called a model.
IMPORTED = "imported"
# The `type` of an imported scorer that is one of its tool's own plain checks.
IMPORTED_CHECK = "imported_check"


class EvaluatorRecord(Model):
    criterion: Open[str]
    type: Open[str]
    version: Open[str]
    trust: Open[Trust]
    options: Annotated[dict[str, Any], Egress.SYSTEM_CONFIG] = {}
    files: Annotated[dict[str, str], Egress.SYSTEM_CONFIG] = {}
    """The digest of each project file that a Python evaluator imported."""
    n_judged_rows: Open[PositiveInt | None] = Field(default=None, exclude_if=is_unset)
    """For `assertions` with a judge: how many rows have one. Plain checks decide the others."""
    mixed: Open[Literal[True] | None] = Field(default=None, exclude_if=is_unset)
    """For `assertions` with a judge: set if the rows also have plain checks, or a second model."""

    def counts_for_validation(self, served_model: str | None) -> bool:
        """Whether a verdict is the judge's own, and not one that a row's plain checks gave."""
        return self.n_judged_rows is None or bool(served_model)


class SystemRecord(Model):
    name: Open[str]
    version: Open[str | None]
    kind: Open[str]
    identity: Open[str]
    retriever: Open[str | None] = None
    """The identity of a staged system's retrieval alone. None if that is never reused."""
    declaration: Annotated[dict[str, Any], Egress.SYSTEM_CONFIG] = {}
    files: Annotated[dict[str, str], Egress.SYSTEM_CONFIG] = {}
    """The digest of each project file that the callable imported, or read while importing."""


class Stopping(Model):
    """The plan of a run with early stopping, and the look it ended at."""

    seed: Open[int]
    planned: Open[list[int]]
    look: Open[int]


UntrackedKind = Literal["config", "dataset", "source", "data", "results"]


class Provenance(Model):
    """The code that a run tested and the job that ran it. What is not known is None."""

    oloproof_version: Open[str]
    repository: Open[str | None] = None
    """The host and path, such as github.com/acme/app. Never a remote's credentials."""
    commit: Open[str | None] = None
    """The commit that was checked out. On a pull request, that may be a temporary merge."""
    tree: Open[str | None] = None
    """The commit's git tree, which an empty commit or a new merge of the same parents keeps."""
    head_commit: Open[str | None] = None
    """The pull request's own last commit."""
    branch: Open[str | None] = None
    dirty: Open[bool | None] = None
    """Whether the work tree differed from the commit. None without git."""
    untracked: Open[UntrackedKind | None] = None
    """The kind of file that made the run dirty, if no tracked file had changed."""
    pull_request: Open[int | None] = None
    ci_run: Open[str | None] = None
    """The address of the CI run."""
    role: Open[Literal["baseline"] | None] = None
    """Set if a gate ran it as the baseline, with the candidate's cases and evaluators."""


class Shard(Model):
    """One of `count` parts of a suite, numbered from 1."""

    index: Open[int]
    count: Open[int]
    n_cases: Open[int | None] = None
    """How many of the suite's cases are in it."""

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class Subset(Model):
    """Marks a run of cases that the user selected. The filters are content, and are not kept."""

    n_suite_cases: Open[int]
    """How many cases the whole suite had."""


class ImportSource(Model):
    """Marks a run that was read from another tool's result files."""

    format: Open[str]
    title: Open[str]
    """What reports call such a file."""
    digest: Private[str | None] = None
    """Of the results. It is private because it could confirm a guess at an output."""
    scores_digest: Open[str]
    """Like `digest`, without the cases' content and the outputs."""
    lowest_keys: Open[list[str]] = []
    """A few of its cases' pair keys, which tell one suite's runs from another's."""
    selection: Open[str | None] = None
    """Why its cases may have been chosen by their results. The run then has a `subset`."""
    may_have_stopped: Open[bool] = False
    """Whether it ends at its first failure, so that it may lack the cases after that."""
    notes: Open[list[str]] = []
    """How the scores were read, and where that differs from what the file states."""


class JobIdentity(Model):
    """Digests that tell the CI jobs of one commit apart."""

    key: Open[str | None] = None
    """Of `--job-key`."""
    name: Open[str | None] = None
    attempt: Open[str | None] = None
    """Of GitHub's workflow run and its attempt, which the entries of a matrix share."""


class Assembly(Model):
    """Where a merged or resumed run took its results from."""

    run_ids: Open[list[str]]
    withheld: Open[list[Egress]]
    """The categories of content that those results had, and that their bundles lacked."""
    from_bundles: Open[bool]
    """Whether any came from a bundle, which lists no variables and no local servers."""


class Run(Model):
    id: Open[str]
    project: Open[str]
    created_at: Open[datetime]
    finished_at: Open[datetime | None] = None
    status: Open[RunStatus] = RunStatus.RUNNING
    completeness: Open[Completeness] = Completeness.PARTIAL
    stop_reason: Open[str | None] = None
    """A code that says why a partial run ended."""
    stop_detail: Annotated[str | None, Egress.ERROR_DETAIL] = None
    trace_id: Open[str | None] = None
    suite_digest: Open[str]
    dataset_digest: Private[str | None] = None
    """The digest of the dataset file, which lets a staleness check skip parsing it.

    It is private because that file may hold more than the cases, such as recorded outputs.
    """
    config_digest: Open[str]
    n_cases: Open[int]
    replicates: Open[int]
    time_ordered: Open[bool] = False
    system: Open[SystemRecord]
    evaluators: Open[list[EvaluatorRecord]]
    metrics: Open[list[MetricSpec]]
    slices: Open[list[str]]
    min_slice_support: Open[int]
    predictive: Annotated[dict[str, Any] | None, Egress.SYSTEM_CONFIG] = None
    egress: Open[list[Egress]]
    """What every destination allows, and so all that code may send without naming one."""
    egress_map: Open[EgressMap | None] = None
    """Set only if the destinations differ. Read it through `egress_to`."""
    stopping: Open[Stopping | None] = None
    diagnoses: Open[str | None] = None
    """The run whose failed cases this one repeats. Such a run is no evidence for a release."""
    rescores: Open[str | None] = None
    """The run whose calls this one scores on other terms. It is never listed, nor `latest`."""
    scores_final_answers: Open[bool] = False
    """False in a run of format 1, whose evaluators also read a leading reasoning block."""
    prices: Open[dict[str, Rates] | None] = None
    """Each model's prices, if there are any and a metric reads the cost."""
    provenance: Open[Provenance | None] = None
    shard: Open[Shard | None] = None
    """The part of the suite that it ran. A shard is always PARTIAL, and is no evidence alone."""
    subset: Open[Subset | None] = Field(default=None, exclude_if=is_unset)
    imported: Open[ImportSource | None] = Field(default=None, exclude_if=is_unset)
    job: Open[JobIdentity | None] = None
    assembly: Open[Assembly | None] = None
    abandoned: Open[list[tuple[int, int]] | None] = None
    """The position and replicate of each call that had begun, but not ended, when it stopped."""
    uncommitted_digest: Open[str | None] = None
    """One digest of the tracked files that differed from the commit, if any did."""
    read_uncommitted: Open[bool | None] = None
    """Whether its calls read a file that neither the commit nor the system's identity covers."""
    called_local_server: Open[bool | None] = None
    """Whether it has `local_servers`, which a bundle does not list."""
    local_servers: Private[list[str] | None] = None
    """The ports and sockets on this machine that a callable system connected to."""
    redrawn_after: Private[str | None] = None
    """The run whose errors, or abandoned calls, kept this one from reusing any call."""

    @property
    def has_selected_cases(self) -> bool:
        """Whether `diagnose` or the user picked its cases, maybe by result. It is no evidence."""
        return bool(self.diagnoses or self.subset)

    @property
    def declared_deterministic(self) -> list[str]:
        """The imported scorers that are trusted only because the user declared them."""
        declared = IMPORTED, Trust.DETERMINISTIC
        return [one.criterion for one in self.evaluators if (one.type, one.trust) == declared]

    @property
    def code_versions(self) -> tuple[str, ...]:
        """The system's identity and each evaluator's version, which only loading them shows."""
        return self.system.identity, *(one.version for one in self.evaluators)

    @property
    def egress_to(self) -> EgressMap:
        return self.egress_map or EgressMap.of(self.egress)

    def with_egress(self, allowed: EgressMap) -> Self:
        common = allowed.everywhere
        by_destination = None if allowed.anywhere == set(common) else allowed
        return self.model_copy(update={"egress": common, "egress_map": by_destination})
