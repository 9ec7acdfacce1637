"""Words for a run's provenance. They may hold a user's text, such as a branch's name."""

from oloproof_runner.run_record import Provenance

SHORT_COMMIT = 12


def commit_label(provenance: Provenance | None) -> str:
    """Return the commit for a table's cell, or "" if it is not known."""
    if provenance is None or provenance.commit is None:
        return ""
    return provenance.commit[:SHORT_COMMIT] + (" (dirty)" if provenance.dirty else "")


def why_dirty(provenance: Provenance) -> str:
    if provenance.untracked == "config":
        return "it used a config file that the commit lacks, or --set"
    if provenance.untracked == "results":
        return "its result file is in git, or is older than the commit"
    if provenance.untracked:
        return f"it used a {provenance.untracked} file that the commit lacks"
    return "tracked files had uncommitted changes"


def provenance_line(provenance: Provenance | None) -> str | None:
    """Return a line that says what was tested and by which job, if any of that is known."""
    if provenance is None or not (provenance.commit or provenance.ci_run):
        return None
    commit, head = provenance.commit, provenance.head_commit
    code = [
        f"Commit {commit[:SHORT_COMMIT]}" if commit else "An unknown commit",
        provenance.repository and f"of {provenance.repository}",
        provenance.branch and f"on {provenance.branch}",
        provenance.dirty and f"(dirty: {why_dirty(provenance)})",
    ]
    at_head = f" at {head[:SHORT_COMMIT]}" if head and head != commit else ""
    parts = [
        " ".join(str(part) for part in code if part),
        provenance.pull_request and f"pull request {provenance.pull_request}{at_head}",
        provenance.ci_run and f"CI run {provenance.ci_run}",
        f"oloproof {provenance.oloproof_version}",
    ]
    return ", ".join(str(part) for part in parts if part)


def provenance_json(provenance: Provenance | None) -> dict[str, object] | None:
    return provenance.model_dump(mode="json") if provenance else None
