"""Projects that are run as managed jobs."""

import io
import sys
from unittest.mock import patch

from oloproof.workspace.wire import project_path
from support.workdir import wait_until

MAY_LEAVE = ["raw_inputs", "system_config"]


def echo(call):
    return {"answer": call.json["q"]}


def submit(workdir, *options):
    done = workdir.cli("run", "--cloud", "--json", *options)
    assert done.code == 0, done.err
    return done.events[0]["job_id"]


def status(workspace, job_id):
    return workspace.client.get(f"/v1/jobs/{job_id}").raise_for_status().json()


def wait_for_cases(workspace, job_id, count):
    wait_until(lambda: status(workspace, job_id)["n_done"] >= count, 120)


def jobs_of(workspace, project):
    return workspace.client.get(project_path(project, "jobs")).raise_for_status().json()["jobs"]


def set_credential(workdir, name, value, *options):
    with patch.object(sys, "stdin", io.StringIO(value)):
        return workdir.cli("credentials", "set", name, "--stdin", *options)


def decisions_of(document):
    """The parts that a local gate's JSON and a job's have in common."""
    return [
        (
            one["rule_id"],
            one["state"],
            one["reasons"],
            one.get("interval") or one["decided_interval"],
        )
        for one in document["decisions"]
    ]


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
