"""What the audit varies, and the combinations that it tries.

A feature that can change a verdict joins the audit here: a level of a factor, and a scenario
that pins it. `simulation` and `project` then act on that level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from random import Random
from typing import Any, Literal, get_args, get_type_hints

COMPARISONS = ("non_inferiority", "superiority", "equivalence")
NEED_A_BASELINE = (*COMPARISONS, "regressions")
# How often a factor that a scenario leaves free takes its first level. Most other levels make a
# pass harder, so many at once would hide the fault that the scenario is there to find.
_PLAIN_SHARE = 0.85


@dataclass(frozen=True)
class Factors:
    """One level of each factor. The first level is the one with no complication."""

    rule: Literal[
        "floor",
        "ceiling",
        "count",
        "quantile",
        "missing limit",
        "non_inferiority",
        "superiority",
        "equivalence",
        "regressions",
    ] = "floor"
    errors: Literal["none", "random", "on bad answers", "crashes", "every call"] = "none"
    """With `crashes` every answer is good, and the errors themselves miss the rule."""
    baseline_errors: Literal["none", "random", "on regressions"] = "none"
    on_execution_error: Literal["missing", "fail"] = "missing"
    history: Literal["none", "reruns with reuse", "better before", "stale run"] = "none"
    early_stopping: Literal[False, True] = False
    replicates: Literal[1, 2] = 1
    baseline: Literal["live", "stored", "published"] = "live"
    """A `published` one is under a prefix, beside newer and easier runs of other commits."""
    execution: Literal["whole", "sharded", "resumed"] = "whole"
    exclusions: Literal["none", "random", "by another criterion"] = "none"
    slices: Literal["none", "by metadata", "by output"] = "none"
    judge_sees: Literal[None, 100, 80, 40, 0] = None
    """The percentage of bad outputs that a model judge notices. None is an exact check."""

    @property
    def compares(self) -> bool:
        return self.rule in NEED_A_BASELINE

    @property
    def needs_git(self) -> bool:
        return self.baseline == "published" or self.execution != "whole"

    @property
    def is_possible(self) -> bool:
        """Whether the levels go together, and leave no doubt that a pass would be wrong."""
        judged = self.judge_sees is not None
        conflicts = (
            not self.compares and (self.baseline_errors, self.baseline) != ("none", "live"),
            self.slices != "none" and self.rule in ("quantile", "missing limit"),
            self.errors == "crashes" and (self.rule, self.on_execution_error) != ("floor", "fail"),
            self.rule == "quantile" and judged,
            # Calls that are made again may rightly meet the limit.
            self.rule == "missing limit"
            and (self.errors != "none" or self.history == "reruns with reuse"),
            # A count rule accepts the judge's verdicts once it is shown to notice half.
            self.rule in ("count", "regressions") and self.judge_sees == 80,
            # These repeat their own gates, at one commit.
            self.needs_git and self.history != "none",
            self.execution != "whole" and self.rule == "missing limit",
            # Shards are redacted, and a slice by output is content.
            self.needs_git and self.slices == "by output",
            # A judge needs no expected value.
            judged and self.exclusions == "random",
        )
        return not any(conflicts)


LEVELS: dict[str, Sequence[Any]] = {
    name: get_args(kind) for name, kind in get_type_hints(Factors).items()
}


@dataclass(frozen=True)
class AuditScenario:
    name: str
    pinned: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The levels that some factors are held to. The others are drawn."""

    def draw(self, seed: str) -> Factors:
        random = Random(seed)

        def level(name: str) -> Any:
            if name in self.pinned:
                return random.choice(self.pinned[name])
            is_plain = name != "rule" and random.random() < _PLAIN_SHARE
            return LEVELS[name][0] if is_plain else random.choice(LEVELS[name][name != "rule" :])

        while True:
            factors = Factors(**{one.name: level(one.name) for one in fields(Factors)})
            if factors.is_possible:
                return factors


_FAIL = {"on_execution_error": ["fail"]}
_ONE_LOOK = {"errors": ["none"], "history": ["none"]}
SCENARIOS = (
    AuditScenario(
        "no complication", {name: some[:1] for name, some in LEVELS.items() if name != "rule"}
    ),
    AuditScenario("errors that hide bad answers", {"errors": ["on bad answers", "every call"]}),
    AuditScenario(
        "errors as failures, under a ceiling",
        {"rule": ["ceiling"], "errors": ["on bad answers", "every call"], **_FAIL},
    ),
    AuditScenario(
        "a baseline's errors as failures",
        {"rule": COMPARISONS, "baseline_errors": ["on regressions"], **_FAIL},
    ),
    AuditScenario(
        "crashes, rerun with reuse", {"errors": ["crashes"], "history": ["reruns with reuse"]}
    ),
    AuditScenario("early stopping", {"early_stopping": [True]}),
    AuditScenario(
        "early stopping, with a limit on missing calls",
        {"rule": ["missing limit"], "early_stopping": [True]},
    ),
    AuditScenario(
        "replicates, with a limit on missing calls", {"rule": ["missing limit"], "replicates": [2]}
    ),
    AuditScenario("a stored baseline", {"rule": COMPARISONS, "baseline": ["stored"]}),
    AuditScenario(
        "a published baseline, beside easier runs", {"rule": COMPARISONS, "baseline": ["published"]}
    ),
    AuditScenario("shards, each run twice", {"execution": ["sharded"]}),
    AuditScenario("a spent budget, then resumed", {"execution": ["resumed"]}),
    AuditScenario("crashes, resumed", {"errors": ["crashes"], "execution": ["resumed"]}),
    AuditScenario(
        "a live baseline that has improved",
        {"rule": COMPARISONS, "baseline": ["live"], "history": ["better before"]},
    ),
    AuditScenario("a run that the system has outdated", {"history": ["stale run"]}),
    AuditScenario("exclusions", {"exclusions": ["random", "by another criterion"]}),
    AuditScenario("slices", {"rule": COMPARISONS, "slices": ["by metadata", "by output"]}),
    AuditScenario(
        "a floor or a count on a slice",
        {"rule": ["floor", "count"], "slices": ["by metadata", "by output"]},
    ),
    AuditScenario("a quantile of first calls", {"rule": ["quantile"], "replicates": [2]}),
    AuditScenario("one regression too many", {"rule": ["regressions"]}),
    AuditScenario("one regression too many, with every factor", LEVELS | {"rule": ["regressions"]}),
    AuditScenario("a good judge", {"judge_sees": [100, 80], **_ONE_LOOK}),
    AuditScenario("a lenient judge, or a rubber stamp", {"judge_sees": [40, 0], **_ONE_LOOK}),
    AuditScenario("every factor at random", LEVELS),
)
