"""Makes the repeats of a regressions rule: fresh calls, judged afresh, on the run's own engine."""

from collections.abc import Awaitable, Callable, Sequence

from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.engine.execution import Engine
from oloproof_runner.engine.interface import Listener, RepeatRequest
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.records import Judgment, Record, Repeat
from oloproof_runner.repeats import as_repeat
from oloproof_runner.runtime.pacing.call import errored_before
from oloproof_runner.telemetry import spans


class RepeatEngine(Engine):
    """An engine with no cache, which saves each call with its judgments as one `Repeat`."""

    def __init__(
        self,
        setup: RunSetup,
        root: spans.Span,
        save: Callable[[Sequence[Record]], None],
        listener: Listener,
        request: RepeatRequest,
        keep: Callable[[Sequence[Repeat]], Awaitable[None]],
        shared: SharedAnswers | None = None,
    ) -> None:
        """`save` takes what the system read, and `keep` each repeat as it ends."""
        self._retrievals = setup.system.earlier_retrievals
        super().__init__(setup.with_criteria(request.criteria), root, save, listener, shared=shared)
        self._request, self._keep = request, keep
        # Suspects were chosen for failing, so their errors in a row show no outage.
        self._abort_after = None
        self.made: list[Repeat] = []

    async def run(self) -> None:
        try:
            await self._run_slots(iter(self._request.calls), len(self._request.calls))
        finally:
            # The cases of a later look may reuse retrievals again.
            self._setup.system.earlier_retrievals = self._retrievals

    async def _run_case(self, position: int, replicate: int) -> None:
        errored_before.set(position in self._request.errored_before)
        with self._root.child("repeat", {"oloproof.replicate": replicate}) as step:
            case, stored = await self._answer(step, position, replicate)
            judgments: list[Judgment] = []
            try:
                await self._judge(case, stored, judgments)
            finally:
                # A call whose judging was cut off is paid for, and its criteria count as missing.
                self._save(self._setup.system.take_reads())
                self.made.append(as_repeat(stored.execution, judgments, self._request.baseline))
                await self._keep(self.made[-1:])
        self._listener.repeated()
