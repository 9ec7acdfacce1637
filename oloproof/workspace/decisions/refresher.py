"""The background thread that makes stale decisions again."""

import logging
import threading

from oloproof.workspace.decisions.cache import DecisionCache
from oloproof.workspace.errors import WorkspaceError
from oloproof_runner.errors import OloproofError

_log = logging.getLogger(__name__)


class DecisionRefresher:
    def __init__(self, cache: DecisionCache) -> None:
        self._cache = cache
        self._stopping = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._cache.has_stale.set()
        self._thread.start()

    def stop(self) -> None:
        """Block until the decision in progress, if any, is made."""
        self._stopping = True
        self._cache.has_stale.set()
        self._thread.join()

    def _run(self) -> None:
        while self._cache.has_stale.wait() and not self._stopping:
            self._cache.has_stale.clear()
            for project, run_id in self._cache.stale_runs():
                if self._stopping:
                    return
                try:
                    self._cache.summary(project, run_id)
                except (OloproofError, WorkspaceError) as error:
                    _log.error("cannot decide %s: %s", run_id, error)
                except Exception:
                    _log.exception("cannot decide %s", run_id)
            # `clear` above may have erased the wake-up from `stop`.
            if self._stopping:
                return
