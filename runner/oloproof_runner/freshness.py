"""Whether a stored run still describes the project as it is today."""

from pathlib import Path

from oloproof_runner import jsontext
from oloproof_runner.config.model import SuiteConfig
from oloproof_runner.config.project import Project
from oloproof_runner.guest.files import digest_of
from oloproof_runner.store import StoredRun

_BEARS_ON_RESULTS = {"system", "evaluators", "metrics", "replicates", "predictive"}


def config_digest(config: SuiteConfig) -> str:
    return jsontext.digest(config.model_dump(mode="json", include=_BEARS_ON_RESULTS))


def changed_files(stored: StoredRun, root: Path) -> list[str]:
    query = "SELECT path, digest FROM file_reads WHERE run = ?"
    files = [*stored.run.system.files.items(), *stored.rows(query, stored.number)]
    return [path for path, was in files if digest_of(root / path) != was]


def changes_since(stored: StoredRun, project: Project) -> list[str]:
    """Name what has changed since the run. A server behind a URL can change unseen."""
    run = stored.run
    changed = {
        "the dataset": run.suite_digest != project.suite.digest,
        "the configuration": run.config_digest != config_digest(project.config),
        "the system's files": bool(changed_files(stored, project.root)),
    }
    return [part for part, has_changed in changed.items() if has_changed]
