"""The job of `oloproof gitlab`: chooses the gate's options, runs it, and posts the note."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from oloproof.bundles.catalog import Catalog
from oloproof.bundles.locations import parse_location
from oloproof.ci import gitlab_artifacts
from oloproof.ci.changed_paths import first_change
from oloproof.ci.gitlab_job import TOKEN_VARIABLE, GitLabJob
from oloproof.ci.gitlab_notes import note_text, post_note
from oloproof.ci.gitlab_reviews import read_gitlab_reviews
from oloproof.ci.processes import OLOPROOF, start_process
from oloproof.gate.checkout import Checkout, read_checkout
from oloproof.gate.ci_variables import read_ci_job
from oloproof.gate.git import run_git
from oloproof.gate.merge_base import merge_base
from oloproof.gate.result_files import require_results_of_commit
from oloproof.importers.config import ImportConfig
from oloproof.remote.connection import parse_url
from oloproof.reports.errors import report_error
from oloproof.screen import Screen
from oloproof.stdout import print_text
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.config.project import POLICY_NAME, load_config
from oloproof_runner.egress import EgressMap
from oloproof_runner.errors import ConfigError, HarnessError, OloproofError, Problem
from oloproof_runner.settings import read_settings

# From the repository's root. The generated job names them as its artifacts and its cache.
_OUTPUT = ".oloproof-ci"
REPORTS, OF_MAIN, OF_REQUESTS = (f"{_OUTPUT}/{one}" for one in ("reports", "main", "requests"))
_CI_FILES = (".gitlab-ci.yml", ".gitlab")
_SET_HERE = (
    *("--base-ref", "--baseline", "--push", "--reviews", "--config", "--policy"),
    *("--summary-file", "--junit", "--html"),
)
_UNCHANGED = "This change touches neither the project's files nor `--paths`, so nothing was run."


@dataclass(frozen=True)
class GitLabGate:
    job: GitLabJob
    config: Path
    policy: Path | None = None
    bucket: str | None = None
    workspace: str | None = None
    paths: Sequence[str] = ()
    more: Sequence[str] = ()
    """Further options of `gate`."""

    def run(self) -> int:
        """Return the gate's exit code. A note that cannot be posted does not change it."""
        try:
            checkout = self._checkout()
            if self._is_unchanged(checkout):
                Screen().line(f"Unchanged. {_UNCHANGED}")
                self._post(f"## Unchanged\n\n{_UNCHANGED}", only_update=True)
                return ExitCode.NOT_BLOCKED
            code, markdown = self._gate(checkout)
        except (Exception, KeyboardInterrupt) as error:
            code = ExitCode(report_error(error, as_json=False))
            markdown = note_text(code)
        self._post(markdown)
        return code

    def _checkout(self) -> Checkout:
        """Return the job's checkout, or raise ConfigError if the job cannot gate its commit."""
        job = self.job
        if taken := self._given(*_SET_HERE):
            raise ConfigError(f"`oloproof gitlab` sets {taken} itself; remove it after the --")
        # An unset variable gives an empty address, and the workspace's decision must not be lost.
        if self.workspace is not None and parse_url(self.workspace) is None:
            raise ConfigError(Problem("write it as https://HOST", key="--workspace"))
        if not (job.merge_request_iid or job.is_on_default_branch):
            message = "this is neither a merge request's pipeline nor the default branch's"
            raise ConfigError(Problem(message, suggestion="Elsewhere, run: oloproof gate"))
        if job.merge_request_iid and not job.base_commit:
            message = "is not set, so the merge request's base is unknown"
            advice = "GitLab leaves it out for a merge request that changes nothing."
            raise ConfigError(
                Problem(message, key="CI_MERGE_REQUEST_DIFF_BASE_SHA", suggestion=advice)
            )
        checkout = read_checkout(self.config.absolute().parent)
        if checkout is None or checkout.commit != job.commit_sha:
            message = (
                "the project is not in a checkout of CI_COMMIT_SHA, so that would not be gated"
            )
            advice = "The job needs git, and GIT_STRATEGY `fetch` or `clone`."
            raise ConfigError(Problem(message, suggestion=advice))
        if run_git(checkout.root, "ls-files", "--", _OUTPUT):
            raise ConfigError(f"{_OUTPUT} holds the job's evidence, and must not be committed")
        return checkout

    def _given(self, *options: str) -> str | None:
        names = (one.partition("=")[0] for one in self.more)
        return next((name for name in names if name in options), None)

    def _files(self, option: str) -> list[Path]:
        """Return the values of an option, whether a space or `=` comes before them."""
        joined = (one.partition("=") for one in self.more)
        values = [value for name, _, value in joined if name == option and value]
        values += (value for name, value in pairwise(self.more) if name == option)
        return list(map(Path, values))

    @property
    def _imports(self) -> bool:
        return self._given("--from") is not None

    def _is_unchanged(self, checkout: Checkout) -> bool:
        """The default branch is always gated, to publish its baseline."""
        if not (self.paths and self.job.merge_request_iid):
            return False
        values = (Path(one.rpartition("=")[2]) for one in self.more)
        others = [
            self.policy or self.config.parent / POLICY_NAME,
            *(checkout.root / name for name in _CI_FILES),
            *filter(os.path.isfile, values),
            *self._files("--baseline-from"),
        ]
        try:
            base, paths = merge_base(checkout.root, self.job.base_commit), "\n".join(self.paths)
            config = self.config.absolute()
            return not first_change(config, others, paths, base, read_settings(), self._imports)
        except ConfigError as error:
            Screen(sys.stderr).lines(f"The change is gated, since --paths cannot apply: {error}")
            return False

    def _gate(self, checkout: Checkout) -> tuple[ExitCode, str]:
        root, reports = checkout.root, checkout.root / REPORTS
        shutil.rmtree(reports, ignore_errors=True)
        reports.mkdir(parents=True)
        try:
            if self._imports:
                # An earlier job's artifacts may be older than this job's checkout.
                began = self.job.pipeline_created_at
                since = began.timestamp() if began else 0
                require_results_of_commit(self._files("--from"), root, since)
            if self.bucket is None and self.workspace is None:
                self._fetch_artifacts(root)
            arguments = ["gate", *self._options(checkout), *self.more]
            Screen().line(f"Running: oloproof {shlex.join(arguments)}")
            code = self._execute(arguments)
        finally:
            (reports / "reviews.json").unlink(missing_ok=True)
            if self.job.merge_request_iid:
                shutil.rmtree(root / OF_MAIN, ignore_errors=True)
            gitlab_artifacts.drop_old_bundles(root / OF_MAIN)
        summary = reports / "summary.md"
        markdown = summary.read_text("utf-8") if summary.exists() else ""
        if f"** (exit {code}). " in markdown:
            return ExitCode(code), markdown
        # A gate that died after writing its reports may have left passing ones.
        shutil.rmtree(reports)
        if code in (ExitCode.REFUSED, ExitCode.INCOMPLETE):
            return ExitCode(code), note_text(ExitCode(code))
        raise HarnessError(f"the gate ended with code {code} and left no verdict")

    def _fetch_artifacts(self, root: Path) -> None:
        if self._imports:
            egress = EgressMap.of(ImportConfig.load(self.config, read_settings()).keys.egress)
        else:
            egress = load_config(self.config, read_settings()).egress_to
        if extra := sorted(set(egress.push) - set(egress.ci)):
            message = f"lists {', '.join(extra)} for `push` and not for `ci`"
            advice = "With no --bucket, bundles become the job's artifacts. Give one, or list both."
            raise ConfigError(Problem(message, str(self.config), key="egress", suggestion=advice))
        if self.job.merge_request_iid:
            # Its cache is the merge request's own, and must not supply its baseline.
            shutil.rmtree(root / OF_MAIN, ignore_errors=True)
        (root / OF_MAIN).mkdir(exist_ok=True)
        gitlab_artifacts.download_bundles(self.job, root, OF_MAIN)

    def _options(self, checkout: Checkout) -> Iterator[str]:
        job, reports = self.job, checkout.root / REPORTS
        of_main, own = self._addresses(checkout.root)
        stored = "workspace" if self.workspace else of_main
        values = {
            "config": self.config,
            "policy": self.policy,
            "base-ref": job.base_commit if job.merge_request_iid else None,
            "baseline": None if self._given("--baseline-from", "--baseline-select") else stored,
            "baseline-ref": self._fallback(checkout),
            "push": own,
            "resume": own if self._is_a_retry(own, checkout) else None,
            "summary-file": reports / "summary.md",
            "junit": reports / "junit.xml",
            "html": reports / "report.html",
        }
        yield from (f"--{name}={value}" for name, value in values.items() if value is not None)
        if self.workspace:
            yield "--push=workspace"
        if reviews := read_gitlab_reviews(job):
            (reports / "reviews.json").write_text(reviews.model_dump_json(), "utf-8")
            yield f"--reviews={reports / 'reviews.json'}"

    def _addresses(self, root: Path) -> tuple[str, str]:
        """Return the prefix of the default branch's bundles, and that of this job's."""
        main, requests = str(root / OF_MAIN), str(root / OF_REQUESTS)
        if self.bucket is not None:
            bucket = parse_location(self.bucket)
            name = "-".join(re.findall(r"\w+", self.job.job_name)) or "oloproof"
            main, requests = (
                bucket.child(side).child(name).address for side in ("main", "merge-requests")
            )
        return main, requests if self.job.merge_request_iid else main

    def _is_a_retry(self, address: str, checkout: Checkout) -> bool:
        """Whether this pipeline has pushed a run. A new one calls again, as a server may change."""
        if self._given("--resume", "--merge", "--cloud", "--no-cache", "--from"):
            return False
        project, pipeline = load_config(self.config, read_settings()).project, read_ci_job().url
        runs = (one.document.run for one in Catalog(address, project).at_commit(checkout.commit))
        return any(run.provenance and run.provenance.ci_run == pipeline for run in runs)

    def _fallback(self, checkout: Checkout) -> str | None:
        """Return the commit before the change, to be run if no stored baseline is usable."""
        if self._given("--baseline-ref", "--baseline-config", "--from"):
            return None
        if self.job.merge_request_iid:
            return self.job.base_commit
        # It is all zeros for a first push, and for a pipeline that no push started.
        before = self.job.commit_before_sha
        is_known = before.strip("0") and before != checkout.commit
        return before if is_known else next(iter(checkout.parents), None)

    def _execute(self, arguments: list[str]) -> int:
        """Run the gate without the API's token, which the app has no use for."""
        variables = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        if self.workspace:
            variables["OLOPROOF_WORKSPACE_URL"] = self.workspace
        with start_process([*OLOPROOF, *arguments], variables) as gate:
            code = gate.wait()
            while line := gate.next_line(timeout_s=10):
                print_text(line.rstrip("\n"))
        return code

    def _post(self, markdown: str, *, only_update: bool = False) -> None:
        if (iid := self.job.merge_request_iid) is None:
            return
        try:
            post_note(self.job, iid, self.job.job_name, markdown, only_update=only_update)
        except OloproofError as error:
            text = f"Warning: no note was posted, and an earlier one is out of date: {error}"
            Screen(sys.stderr).lines(text)
