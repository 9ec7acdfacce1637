"""A gate's baseline, and what getting one may use."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from oloproof.decisions.notes import Note, NoteKind
from oloproof.decisions.result import Rules
from oloproof.gate.baseline_repeats import FallbackRepeater
from oloproof.gate.context import ProjectContext
from oloproof.gate.pipeline import PlannedRun
from oloproof_runner.engine.interface import Listener, Reuse
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class Baseline:
    """What a candidate is compared with, and what the report says of that choice."""

    run: PlannedRun | StoredRun | None = None
    notes: tuple[Note, ...] = ()
    needs_whole_suite: bool = False
    """Set if later commits are to be compared with the candidate, which so must not stop early."""
    fallback: FallbackRepeater | None = None
    """What makes a stored run's repeats, for a regressions rule."""

    @classmethod
    def not_needed(cls, why: str) -> "Baseline":
        return cls(None, (Note(kind=NoteKind.FIRST_RUN, text=why),))

    @property
    def stored(self) -> StoredRun | None:
        return self.run if isinstance(self.run, StoredRun) else None

    @property
    def rules(self) -> Rules:
        """The rules to decide. A first run leaves out the comparisons."""
        return "run" if any(note.kind == NoteKind.FIRST_RUN for note in self.notes) else "all"


@dataclass(frozen=True)
class BaselineJob:
    """What getting a baseline may use."""

    context: ProjectContext
    run_locks: ExitStack
    """Until it closes, `prune` cannot remove the runs that were found."""
    deadline: float | None = None
    checkouts: ExitStack = field(default_factory=ExitStack)
    """Holds a ref's temporary checkout."""
    reuse: Reuse = field(default_factory=Reuse)
    display: Callable[[str], Listener] = lambda _: Listener()
    rescored: StoredRun | None = None
    """An earlier gate's scoring of a stored baseline with today's evaluators, which stands."""
    rescores: bool = True
    """False for a shard, which needs a stored baseline's results only to find its suspects."""
