"""The routes that take runs in and give their decisions, and the task that keeps those current."""

import asyncio
import logging
import shutil
import tarfile
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import IO

from aiohttp import web

from oloproof.bundles.format import FILE_NAMES, MANIFEST, BundleRun
from oloproof.bundles.reader import LARGEST_MANIFEST, Bundle
from oloproof.bundles.signatures import Signatures
from oloproof.workspace.auth import PUSHERS, Access, WorkspaceRoute
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.errors import WorkspaceError
from oloproof.workspace.runs import IncomingRun
from oloproof.workspace.wire import SIGNATURES, TAR, Principal, RunPage, RunSummary
from oloproof_runner.errors import OloproofError
from oloproof_server.routes import HttpError, answer, validating

_NAMES = FILE_NAMES | {MANIFEST, SIGNATURES}
# More would only wait for each other, in threads that pages need.
_PUSHES_AT_ONCE = 2
_log = logging.getLogger(__name__)


class RunRoutes(RouteGroup):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._turns = asyncio.Semaphore(_PUSHES_AT_ONCE)
        self._pushes: set[asyncio.Task[RunSummary]] = set()
        self._stopping = False
        self._decider = threading.Thread(target=self._decide_stale_runs, daemon=True)

    def routes(self) -> list[WorkspaceRoute]:
        runs, here = "/v1/projects/{project}/runs", partial(WorkspaceRoute, project=Access.IN_PATH)
        taken = {409: "The run's id belongs to other evidence."}
        return [
            here("GET", runs, self.list_runs, RunPage, roles=PUSHERS),
            here("GET", runs + "/{run}", self.get_run, RunSummary, roles=PUSHERS),
            here(
                "POST",
                runs,
                self.push,
                RunSummary,
                roles=PUSHERS,
                takes_media=TAR,
                large_body=True,
                faults=taken,
            ),
        ]

    async def start(self) -> None:
        self.workspace.runs.has_stale.set()
        self._decider.start()

    async def stop(self) -> None:
        await asyncio.gather(*self._pushes, return_exceptions=True)
        self._stopping = True
        self.workspace.runs.has_stale.set()
        await asyncio.to_thread(self._decider.join)

    async def list_runs(self, request: web.Request, caller: Principal) -> web.Response:
        """List 50 runs, newest first. `?before=` takes the `next_before` of the page before."""
        try:
            before = int(request.query["before"]) if "before" in request.query else None
        except ValueError:
            raise HttpError(422, "before: must be a whole number") from None
        return answer(self.workspace.runs.page(request.match_info["project"], before=before))

    async def get_run(self, request: web.Request, caller: Principal) -> web.Response:
        """Give a run's decision under the project's present policy and labels."""
        project, run_id = request.match_info["project"], request.match_info["run"]
        return answer(await asyncio.to_thread(self.workspace.runs.summary, project, run_id))

    async def push(self, request: web.Request, caller: Principal) -> web.Response:
        """Store a run and decide it. The body is a tar of a bundle's files and signatures.json."""
        upload = tempfile.TemporaryFile(dir=self.workspace.scratch)  # noqa: SIM115
        try:
            await _receive(request, upload)
            await self._turns.acquire()
        except BaseException:
            upload.close()
            raise
        # A client that leaves cannot stop the thread, so the thread owns the file and the turn.
        work = asyncio.to_thread(self._store, request.match_info["project"], upload, caller)
        task = asyncio.create_task(work)
        self._pushes.add(task)
        task.add_done_callback(self._release)
        return answer(await asyncio.shield(task))

    def _release(self, task: asyncio.Task[RunSummary]) -> None:
        self._pushes.discard(task)
        self._turns.release()

    def _store(self, project: str, upload: IO[bytes], caller: Principal) -> RunSummary:
        with upload, tempfile.TemporaryDirectory(dir=self.workspace.scratch) as name:
            folder = Path(name)
            _unpack(upload, folder)
            bundle = Bundle(folder, self.workspace.limits, "the bundle")
            signatures = _read_signatures(folder / SIGNATURES)
            candidate, *baseline = (_arrival(bundle, side, signatures) for side in bundle.runs)
            findings = bundle.candidate.gate.findings
            return self.workspace.runs.store(
                project, candidate, *baseline, by=caller.name, findings=findings
            )

    def _decide_stale_runs(self) -> None:
        runs = self.workspace.runs
        while runs.has_stale.wait() and not self._stopping:
            runs.has_stale.clear()
            for project in self.workspace.projects.every():
                for run_id in runs.stale(project):
                    if self._stopping:
                        return
                    try:
                        runs.summary(project.name, run_id)
                    except (OloproofError, WorkspaceError) as error:
                        _log.error("cannot decide %s: %s", run_id, error)
                    except Exception:
                        _log.exception("cannot decide %s", run_id)
            if self._stopping:
                return


async def _receive(request: web.Request, upload: IO[bytes]) -> None:
    if request.content_type != TAR:
        raise HttpError(415, f"the Content-Type must be {TAR}")
    limit = request.client_max_size
    too_large = HttpError(
        413,
        f"the push is larger than the limit of {limit:,} bytes\n"
        "    OLOPROOF_MAX_REQUEST_BYTES, set on the workspace, raises it.",
    )
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async for chunk in request.content.iter_any():
            upload.write(chunk)
            if upload.tell() > limit:
                raise too_large
    except web.RequestPayloadError as error:
        raise HttpError(400, "the body cannot be decoded") from error


def _unpack(upload: IO[bytes], folder: Path) -> None:
    """Only plain files with a bundle's own names are written, each once."""
    upload.seek(0)
    try:
        with tarfile.open(fileobj=upload, mode="r:") as archive:
            for member in archive:
                is_ours = member.name in _NAMES and member.type == tarfile.REGTYPE
                if not is_ours or member.issparse() or (folder / member.name).exists():
                    raise HttpError(422, f"{member.name[:60]!r} does not belong in a push")
                source = archive.extractfile(member)
                assert source is not None
                with (folder / member.name).open("xb") as file:
                    shutil.copyfileobj(source, file)
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise HttpError(400, "the body is not a whole tar archive") from error


def _read_signatures(path: Path) -> Signatures:
    if not path.exists():
        return Signatures()
    with validating(), path.open("rb") as file:
        return Signatures.model_validate_json(file.read(LARGEST_MANIFEST))


def _arrival(bundle: Bundle, side: BundleRun, signatures: Signatures) -> IncomingRun:
    """The bundle's metrics, verdict, policy, trust and labels go no further than this."""
    return IncomingRun(
        side.run,
        lambda: bundle.records(side),
        withheld=side.withheld,
        signature=signatures.by_run.get(side.run.id),
        labelled_elsewhere=[name for name, standing in side.standings.items() if standing.labels],
        tallies=bundle.candidate.withheld_slices,
    )
