"""Runs the runner and the gatekeeper for one gate, as processes or as containers."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from oloproof.ci.github_job import GitHubJob
from oloproof.ci.inputs import ActionInstance, Inputs
from oloproof.ci.processes import OLOPROOF, ActionProcess, child_environment, start_process
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.store import Store, StoredRun

_SERVICES = ("runner", "gatekeeper")
_TOKEN = "OLOPROOF_SERVICE_TOKEN"
# Long enough for `docker run` to pull the image.
_START_S = 600


@contextmanager
def services(inputs: Inputs, job: GitHubJob) -> Iterator[dict[str, str]]:
    """Yield the environment in which `oloproof gate` works through the services."""
    workspace, shared = job.workspace.resolve(), inputs.folder / "runner"
    # `--baseline-ref` checks its ref out under TMPDIR, and the runner must be allowed there.
    checkouts = shared / "checkouts"
    checkouts.mkdir(parents=True)
    environment = child_environment() | {_TOKEN: secrets.token_urlsafe(32)}
    environment.pop("OLOPROOF_RUNNER_URL", None)
    needed = _SERVICES if inputs.uses_runner_service(job) else ["gatekeeper"]
    options = {
        "runner": [
            f"--data={_runner_data(inputs)}",
            f"--allow-project={workspace}",
            f"--allow-project={checkouts}",
            "--allow-env=*",
            *([f"--python={python}"] if (python := app_python(inputs)) else []),
        ],
        "gatekeeper": [],
    }
    programs = dict.fromkeys(_SERVICES, OLOPROOF)
    if inputs.image:
        programs = _containers(inputs, [workspace, shared], environment)
    with ExitStack() as stack:
        stack.callback(remove_containers, inputs)
        children = {
            name: stack.enter_context(
                start_process(
                    [*programs[name], "serve", name, "--port=0", *options[name]], environment
                )
            )
            for name in needed
        }
        urls = {f"OLOPROOF_{name.upper()}_URL": _url(name, one) for name, one in children.items()}
        yield environment | urls | {"TMPDIR": str(checkouts)}


def _runner_data(action: ActionInstance) -> Path:
    return action.folder / "runner" / "data"


def with_reads(stored: StoredRun, action: ActionInstance) -> StoredRun:
    """Return the copy of a run that has the variables it read. A runner service keeps those."""
    store = Store(_runner_data(action))
    # A stored baseline is not in the service's store.
    with suppress(ConfigError):
        return store.run(stored.run.id) if store.exists else stored
    return stored


def remove_containers(action: ActionInstance) -> None:
    """Remove the services' containers if they exist. They outlive a killed `docker run`."""
    if action.image and shutil.which("docker"):
        names = [_container_name(action, service) for service in _SERVICES]
        subprocess.run(["docker", "rm", "--force", *names], capture_output=True, timeout=60)


def app_python(inputs: Inputs) -> str | None:
    """Return the app's interpreter. The Action's lacks its dependencies, so use the job's."""
    chosen = os.environ.get("OLOPROOF_PYTHON") or os.environ.get("VIRTUAL_ENV")
    if inputs.python or inputs.image or chosen:
        return inputs.python
    return shutil.which("python3")


def _container_name(action: ActionInstance, service: str) -> str:
    return f"{action.folder.name}-{service}"


def _containers(
    inputs: Inputs, folders: list[Path], environment: Mapping[str, str]
) -> dict[str, list[str]]:
    patterns = ["OLOPROOF_*", *inputs.image_env.replace(",", " ").split()]
    # These two name paths on the host.
    names = environment.keys() - {"OLOPROOF_HOME", "OLOPROOF_PYTHON"}
    passed = sorted(name for name in names if any(fnmatchcase(name, p) for p in patterns))
    access = {
        # Passed by name only, so that no value shows in the list of processes.
        "runner": [*(f"--env={n}" for n in passed), *(f"--volume={f}:{f}" for f in folders)],
        "gatekeeper": [f"--env={_TOKEN}"],
    }
    # On the host's network the services stay on loopback, and the runner reaches an app there.
    run = ["docker", "run", "--rm", "--init", "--network=host"]
    user = f"--user={os.getuid()}:{os.getgid()}"
    return {
        name: [*run, user, f"--name={_container_name(inputs, name)}", *access[name], inputs.image]
        for name in _SERVICES
    }


def _url(name: str, child: ActionProcess) -> str:
    url = child.next_line(_START_S).strip().rpartition(" ")[2]
    if url.startswith("http://"):
        return url
    child.stop()
    error = ConfigError if child.process.returncode == ConfigError.exit_code else HarnessError
    raise error(f"the {name} did not start; its own message is above")
