"""Makes a stored baseline's repeats with the gate's fallback, which is loaded at the first one."""

import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.run_history import commit_of
from oloproof.decisions.store_history import original_run
from oloproof.gate import baseline_match as match
from oloproof.gate import baselines
from oloproof.gate.baseline_fallback import baseline_to_run
from oloproof.gate.context import ProjectContext
from oloproof.reports.headline import why_partial
from oloproof.screen import Screen
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.cache.changes import evaluator_files
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Listener, RepeatOwner, RepeatRequest, Reuse, Session
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import FileRead, Repeat
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store, StoredRun


@dataclass
class FallbackRepeater:
    """Calls the fallback in place of a stored baseline. Its run is in a store that is deleted."""

    context: ProjectContext
    project: Project
    """The candidate's."""
    baseline: StoredRun
    ref: str | None
    config: Path | None
    base_commit: str | None = None
    is_ancestor: bool = False
    """Whether the baseline was chosen among the candidate's ancestors."""
    notes: list[Note] = field(default_factory=list)
    _stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    _loaded: tuple[Project, Store, Session] | None = None
    _is_unusable: bool = False

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> list[Repeat] | None:
        """Make the calls as `Session.repeat` does, or add a note on why they cannot be made."""
        if not (self._loaded or self._is_unusable):
            await self._try_to_load(candidate.run)
        if self._loaded is None or self._is_unusable:
            return None
        fallback, store, session = self._loaded
        own = request.shared_baseline and candidate.run.rescores
        if own and not store.runs_among([own]):
            _copy_run(self.context.store.run(own), store)
        made = await session.repeat(request, candidate)
        baselines.require_lfs_content(store, fallback, session.run)
        if session.run.status != RunStatus.RUNNING:
            why = why_partial(session.run)
            self._give_up(remark(f"The fallback's repeats were cut short: {why}."))
        return made

    def _give_up(self, why: Note) -> None:
        self._is_unusable = True
        self.notes.append(why)

    async def aclose(self) -> None:
        await self._stack.aclose()
        self._loaded = None

    @property
    def _stored(self) -> StoredRun:
        """The run that called the system, even if the baseline only scored its outputs again."""
        store = self.context.store
        return store.run(original_run(store, self.baseline.run).id)

    async def _try_to_load(self, candidate: Run) -> None:
        try:
            self._loaded = await self._load(candidate, self._stored)
            return
        except match.OtherSystemError as error:
            why = str(error)
            if error.file:
                Screen(sys.stderr).line(f"The fallback is not called: {error.file} has changed")
        except ConfigError as error:
            # It may quote the fallback's files, which no report holds.
            text = error.text(self.context.printable(sys.stderr))
            Screen(sys.stderr).lines(f"The fallback cannot be called:\n{text}")
            why = "it could not be loaded. The log says why"
        text = f"The fallback was not called on the suspects, since {why}."
        self._give_up(Note(kind=NoteKind.FALLBACK_REFUSED, text=text))

    async def _load(self, candidate: Run, stored: StoredRun) -> tuple[Project, Store, Session]:
        context, ref, files = self.context, self.ref, self._stack.enter_context(ExitStack())
        if ref is not None:
            match.require_no_own_server(self.project, stored.run)
            folder = context.config.absolute().parent
            ref = match.ref_to_call(folder, ref, stored.run, is_ancestor=self.is_ancestor)
        fallback = baseline_to_run(self.project, context, ref, self.config, files)
        assert fallback is not None
        fallback = baselines.with_source_of(fallback, stored.run.system)
        if ref is not None:
            match.require_no_own_server(fallback, stored.run)
        match.require_other_server(self.project, candidate, fallback, stored.run)
        store = Store(Path(files.enter_context(tempfile.TemporaryDirectory(prefix="oloproof-"))))
        reuse = Reuse(calls=False, judgments=False)
        start = context.runner_for(store).start(fallback, reuse, Listener())
        session = await self._stack.enter_async_context(start)
        baselines.require_lfs_content(store, fallback, session.run)
        baselines.require_other_code(self.project, candidate.system, fallback, session.run.system)
        self._require_stored_system(fallback, session.run, stored, candidate)
        return fallback, store, session

    def _require_stored_system(
        self, fallback: Project, loaded: Run, stored: StoredRun, candidate: Run
    ) -> None:
        context = self.context
        is_deployed = self.config and match.is_other_deployment(fallback, loaded, stored.run)
        if not is_deployed:
            match.require_same_system(fallback, loaded, stored)
        elif self.config and self.base_commit:
            match.require_unedited(self.config, self.base_commit, context.settings)
        names: set[str] = set()
        # Otherwise their values have just been compared.
        if is_deployed or match.is_from_bundles(stored):
            # A runner service's run reaches the store only when it ends.
            ours = next(iter(context.store.runs_among([candidate.id])), None)
            names.update(match.variables_of(fallback, loaded, ours))
        folder = context.config.absolute().parent
        commit = commit_of(stored.run) or self.base_commit
        match.require_same_environment(folder, fallback, names, commit)


def _copy_run(source: StoredRun, store: Store) -> None:
    """Give the fallback's runner the repeats to take, and the files behind their judgments."""
    reads = (FileRead(path=path, digest=was, judging=True) for path, was in evaluator_files(source))
    store.import_run(source.run, chain(source.records(), reads))
