"""The bundle format: its file names and the models of its JSON documents."""

import re
from typing import Annotated, Literal

from pydantic import Field

from oloproof.bundles.public_keys import PublicKey, SignatureText
from oloproof.decisions.base_terms import BaseTerms
from oloproof.decisions.result import Rules
from oloproof.decisions.reviews import Reviews
from oloproof.decisions.run_history import Blocks
from oloproof.labels.judge_trust import JudgeTrust
from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Difference, Finding, MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import Completeness, ExitCode, ReleaseAction
from oloproof_runner.egress import Egress
from oloproof_runner.run_record import RUN_ID, Run

FORMAT_VERSION = 5
MANIFEST = "manifest.json"
RUN = "run.json"
CASES = "cases.jsonl"
REPEATS = "repeats.jsonl"
DIAGNOSES = "diagnoses.jsonl"
SIGNOFFS = "signoffs.jsonl"
COMPARISON = "comparison.json"
BASELINE_CASES = "baseline-cases.jsonl"
BASELINE_REPEATS = "baseline-repeats.jsonl"
GZIP = ".gz"

RUN_FILES = frozenset({RUN, CASES, DIAGNOSES, SIGNOFFS})
COMPARISON_FILES = RUN_FILES | {COMPARISON, BASELINE_CASES}
# Only a run that has repeats has a file of them.
REPEAT_FILES = frozenset({REPEATS, BASELINE_REPEATS})
_UNPACKED_NAMES = COMPARISON_FILES | REPEAT_FILES
# No other name is ever opened, so a manifest cannot point outside its folder.
FILE_NAMES = _UNPACKED_NAMES | {name + GZIP for name in _UNPACKED_NAMES if name.endswith(".jsonl")}

# A pushed bundle's folder is named after the run id and this many digits of the manifest's digest.
PINNED_DIGITS = 12
PUSHED_NAME = re.compile(rf"{RUN_ID.pattern}-(?P<digest>[0-9a-f]{{{PINNED_DIGITS}}})")

RunId = Annotated[str, Field(pattern=f"^{RUN_ID.pattern}$")]


class ManifestEntry(Model):
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    bytes: int = Field(ge=0)
    """The size as stored, after any compression. The digest is of the same bytes."""
    unpacked_bytes: int = Field(ge=0)


class BundleSignature(Model):
    """A runner key's signature of the rest of the manifest."""

    public_key: PublicKey
    run_ids: list[RunId] = Field(min_length=1, max_length=2)
    """The runs that were made with the key: the candidate, and perhaps its baseline."""
    value: SignatureText


class Manifest(Model):
    """The list of a bundle's files. It is written last: a folder without it is not a bundle."""

    format: Literal["oloproof-bundle"] = "oloproof-bundle"
    version: int = FORMAT_VERSION
    run_id: RunId
    completeness: Completeness
    files: dict[str, ManifestEntry]
    signature: BundleSignature | None = None


class BundleRun(Model):
    """The candidate run or the baseline run, without its cases."""

    run: Run
    withheld: list[Egress]
    """The egress categories that were redacted from the run or from any of its cases."""
    standings: dict[str, JudgeTrust]
    """What people's labels said of each evaluator when the run was decided."""
    repeats_digest: str | None = Field(default=None, exclude_if=is_unset)
    """Set if the run has repeats. It covers no content, so it is the same under any `egress:`."""


class Gate(Model):
    """The policy and findings with which the run was decided, and the verdict."""

    id: str
    policy: ReleasePolicy | None
    rules: Rules
    findings: list[Finding] = []
    cut_short: bool
    exit_code: ExitCode
    release_action: ReleaseAction | None
    verdict: Verdict | None
    """As the rules decided it. `exit_code` and `release_action` also count the sign-offs."""
    signed_off: bool = False
    reviews: Reviews | None = None
    """The pull request whose reviews the sign-offs are. They are listed in their own file."""
    base_terms: BaseTerms | None = None


# How many of a slice's cases had each pattern of results.
SliceCounts = dict[str, Annotated[int, Field(ge=1)]]


class FileKeys(Model):
    """A digest of the name of each project file that a run used."""

    system: list[str] = []
    """Those in the system's identity."""
    calls: list[str] = []
    evaluators: list[str] = []


class RunDocument(BundleRun):
    metrics: list[MetricResult]
    gate: Gate
    blocked_before: bool = False
    """Whether any gate or comparison in its store had blocked the run as a likely regression."""
    blocks: Blocks | None = None
    """The rules that blocked it in any gate of its store. Set if the run has a commit."""
    withheld_slices: dict[str, SliceCounts | None]
    """The slices whose members are withheld. One that a pass-rate rule reads has counts instead."""
    file_keys: FileKeys | None = None
    command_exit_code: ExitCode | None = None
    """Set if more than the evidence decided it: the workspace, or a check that got no answer."""

    @property
    def exit_code(self) -> ExitCode:
        return self.command_exit_code or self.gate.exit_code

    @property
    def release_action(self) -> ReleaseAction | None:
        return ReleaseAction.BLOCK if self.exit_code else self.gate.release_action


class ComparisonDocument(Model):
    id: str
    differences: list[Difference]
    baseline: BundleRun
