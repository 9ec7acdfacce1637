"""A judged project on a workspace, its reviewers and its collector. All labels are synthetic."""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from html import unescape

import httpx

from oloproof.workspace.pages.layout import link
from oloproof.workspace.wire import project_path
from support.judges import FAIL, PASS, completion, part, rubric_judge
from support.server import Server
from support.workdir import Workdir, finish
from support.workspace import Workspace

FLOOR = {"id": "floor", "metric": "good", "min": 0.5}
RUBRIC = "Pass good answers."
# Markup for each place that a page could put a text in, and a mark that reverses a line.
HOSTILE = "\"'><img src=x onerror=alert(1)></script></title></pre>{{7*7}}\u202e"


def judge(call):
    """Fails the answers that end in `bad`."""
    return completion(FAIL if part(call, "Output")["answer"].endswith("bad") else PASS)


def cases(count, bad=0, mark="canary-content"):
    return [
        {
            "id": f"case-{n}",
            "input": {"q": f"{mark} {n} {'bad' if n < bad else 'fine'}"},
            "expected": {"answer": f"{mark} wished {n}"},
        }
        for n in range(count)
    ]


def field(page, pattern):
    found = re.search(pattern, page.text)
    return found and unescape(found[1])


@dataclass
class Visitor:
    """Sends what a signed-in browser would."""

    client: httpx.Client
    project: str

    def get(self, *path, **query):
        return self.client.get(link(self.project, *path, **query))

    def post(self, *path, **form):
        return self.client.post(link(self.project, *path), data=form)

    def next_case(self, sample):
        page = self.get("queue", sample).raise_for_status()
        slot = field(page, r'name="slot" value="(\d+)"')
        return slot and (int(slot), field(page, r'data-token="([^"]+)"'))

    def label(self, sample, verdict_of=lambda slot: "pass", most=1000):
        """Return the slots that were answered."""
        slots = []
        while len(slots) < most and (case := self.next_case(sample)):
            slots.append(case[0])
            answered = self.post("queue", sample, slot=case[0], verdict=verdict_of(case[0]))
            assert answered.status_code == 303, answered.text
        return slots


@dataclass
class Team:
    workdir: Workdir
    workspace: Workspace
    provider: Server
    name: str

    def __post_init__(self):
        self.clients = []

    def suite(self, rows, **config):
        usual = {"evaluators": [rubric_judge(self.provider.url)]}
        self.workdir.project(rows, project=self.name, **usual | config)
        self.workdir.policy(FLOOR)

    def hold_policy(self):
        self.workspace.set_policy(self.name, self.workdir.path / "release.yaml")

    def push(self):
        ran = self.workdir.cli("run")
        assert ran.code != 2, ran.err
        pushed = self.workdir.cli("push", "latest")
        assert pushed.code == 0, pushed.err
        return self.workdir.store.run("latest").run.id

    def ask_to_draw(self, run_id, size, criterion="good"):
        asked = {"run_id": run_id, "criterion": criterion, "size": size}
        return self.workspace.client.post(project_path(self.name, "samples"), json=asked)

    def draw(self, run_id, size):
        return self.ask_to_draw(run_id, size).raise_for_status().json()["id"]

    def decision(self, run_id):
        """Return the first rule's state and reasons."""
        first = self.workspace.summary(self.name, run_id)["verdict"]["decisions"][0]
        return first["state"], *first["reasons"]

    def browser_like(self):
        url = self.workspace.url
        self.clients.append(httpx.Client(base_url=url, headers={"Origin": url}, verify=False))
        return self.clients[-1]

    def visitor(self, role="reviewer", token=None):
        client = self.browser_like()
        token = token or self.workspace.issue(role, self.name)["token"]
        assert client.post("/sign-in", data={"token": token}).status_code == 303
        return Visitor(client, self.name)


@contextmanager
def collecting(workdir, *options):
    """Yield the address of `oloproof collect`. It must end cleanly on SIGTERM."""
    process = workdir.spawn("collect", "--port", "0", *options)
    try:
        if url := process.stdout.readline().rpartition(" ")[2].strip():
            yield url
    finally:
        process.terminate()
        done = finish(process)
    assert (done.code, done.err) == (0, "")
