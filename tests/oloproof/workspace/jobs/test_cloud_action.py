"""The Action with `cloud: true`."""

from support.action_steps import Steps
from support.git import Repository
from support.github import write_event
from support.github_actions import GitHubWithActions
from support.jobs import (
    MAY_LEAVE,
    jobs_of,
)
from support.workdir import rows
from support.workspace import ADMIN_TOKEN


def test_the_action_comments_on_a_job_without_its_inputs(site, monkeypatch, tmp_path_factory):
    repository = Repository.init(site.workdir.path)
    cases = [row | {"expected": {"answer": "canary"}} for row in rows(30)]
    site.project(cases, egress={"workspace": [*MAY_LEAVE, "raw_outputs"]})
    base = repository.commit()
    repository.branch("topic")
    folder = tmp_path_factory.mktemp("action")
    event = write_event(folder / "event.json", base, repository.commit())
    with GitHubWithActions() as github:
        for name, value in github.variables(event).items():
            monkeypatch.setenv(name, value)
        login = {"workspace_url": site.workspace.url, "workspace_token": ADMIN_TOKEN}
        done = Steps(site.workdir, monkeypatch, folder).run(cloud="true", python="", **login)
    [comment], [job] = github.comments, jobs_of(site.workspace, site.name)
    assert (done.code, job["job_id"] in comment["body"].replace("\\", "")) == (1, True)
    assert "canary" not in comment["body"] + done.out + done.err
