"""The Markdown of a comment or a job summary."""

from oloproof.ci.github_job import GitHubJob
from oloproof.ci.withheld_secrets import WithheldSecrets, possible_cause
from oloproof.reports.markdown import SUMMARY_LIMIT, render_markdown
from oloproof.reports.markdown_text import code
from oloproof.reports.model import Report
from oloproof_gatekeeper.vocabulary import ExitCode

# GitHub's limit, less room for the marker.
COMMENT_LIMIT = 65_536 - 100
# The error itself stays in the log, since it can quote a case.
_UNDECIDED = {
    ExitCode.REFUSED: (
        "## 🛑 Do not merge yet: the gate was refused\n\n"
        "**Next step (suite owner):** A file, an option or a variable is wrong, or the system "
        "broke its contract. The log says which."
    ),
    ExitCode.INCOMPLETE: (
        "## 🔌 Do not merge yet: the gate did not complete\n\n"
        "**Next step (infrastructure owner):** The log says what stopped it. Run it again."
    ),
}


Ending = Report | ExitCode | WithheldSecrets


def body(ending: Ending, job: GitHubJob, key: str, limit: int = COMMENT_LIMIT) -> str:
    """Return the comment for a report, or for a gate that decided nothing."""
    footer = _footer(job, key)
    if isinstance(ending, WithheldSecrets):
        title = "## 🔑 Do not merge yet: the gate has no secrets"
        next_step = f"**Next step (maintainer):** {ending.next_step()}"
        return (
            "\n\n".join([title, ending.cause(code), next_step, _block(ending.exit_code)]) + footer
        )
    exit_code = ending.exit_code if isinstance(ending, Report) else ending
    if hint := possible_cause(job, exit_code, code):
        footer = f"\n{hint}\n{footer}"
    if isinstance(ending, Report):
        return render_markdown(ending, limit=limit - len(footer)) + footer
    return undecided(ending) + footer


def undecided(exit_code: ExitCode) -> str:
    return f"{_UNDECIDED[exit_code]}\n\n{_block(exit_code)}"


def _block(exit_code: ExitCode) -> str:
    closing = "Nothing was decided, so this says nothing about quality."
    return f"**BLOCK** (exit {exit_code:d}). {closing}\n"


def summary(ending: Ending, job: GitHubJob, key: str) -> str:
    return body(ending, job, key, SUMMARY_LIMIT)


def _footer(job: GitHubJob, key: str) -> str:
    """Name the commit, so that a reader can tell whether the comment is about the latest push."""
    parts = [
        job.event.head_sha and f"Commit {code(job.event.head_sha[:7])}",
        key and code(key),
        job.log_url and f"[Log]({job.log_url})",
    ]
    return f"\n<sub>{line}</sub>\n" if (line := " · ".join(filter(None, parts))) else ""
