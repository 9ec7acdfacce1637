"""Projects that are run as managed jobs."""

import asyncio
import io
import sys
from dataclasses import dataclass
from unittest.mock import patch

from oloproof.workspace.wire import project_path
from support.server import reply
from support.workdir import rows, wait_until

MAY_LEAVE = ["raw_inputs", "system_config"]


def echo(call):
    return {"answer": call.json["q"]}


@dataclass
class PaidApp:
    """Each answer costs a cent. It refuses any other key than `key`, if that is set."""

    held_from: int | None = None
    """The calls from this number on wait until it is None."""
    key: str | None = None

    async def __call__(self, call):
        while self.held_from is not None and call.number >= self.held_from:
            await asyncio.sleep(0.02)
        if self.key and call.headers["X-Key"] != self.key:
            return reply(401, "unknown key")
        return echo(call) | {"usd": 0.01}


def paid_project(workdir, workspace, app, name="demo", *, metered=True, **http):
    """300 cases, and a quota with room for 320."""
    if metered:
        workspace.change(name, quota={"max_spend_usd": 3.2})
    http = {"url": app.url, "usage": {"cost_usd": "usd"}, **http}
    system = {"name": "app", "version": "1", "http": http}
    return workdir.project(rows(300), project=name, system=system, egress=MAY_LEAVE)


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
