"""Disks that are really full or read-only, and files that are really damaged."""

import os
import resource
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from faults.kills import kill_at_case
from faults.processes import call_libc, cli, require
from faults.trial import HOME, Trial
from oloproof_runner.store import Store

STORE = HOME / "store.duckdb"
_NEW_USER_AND_MOUNTS = 0x10000000 | 0x00020000
_REMOUNT_READ_ONLY = 32 | 1
_NOBODY = 65534


def _mount_small_disk() -> bool:
    """Put the store on a tmpfs that only this trial sees. Say whether that is allowed here."""
    HOME.mkdir()
    maps = {"setgroups": "deny", "uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
    try:
        call_libc("unshare", _NEW_USER_AND_MOUNTS)
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
        call_libc("mount", b"tmpfs", bytes(HOME), b"tmpfs", 0, b"size=16m")
    except PermissionError:
        return False
    return True


class _SmallDisk:
    """Where no tmpfs can be mounted, a limit on the size of files stands in."""

    def __init__(self) -> None:
        self._mounted = _mount_small_disk()
        self.kind = "tmpfs" if self._mounted else "RLIMIT_FSIZE"

    def run(self, free: int, *arguments: object) -> int:
        """Run a command with that many bytes to spare, and then free the disk."""
        if not self._mounted:
            # The command's own output goes to a file too.
            cap = (free + 20_000,) * 2
            ended = cli(*arguments, prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, cap))
        else:
            # It has no name, so the store's folder looks as it would on any full disk.
            with os.fdopen(os.open(HOME, os.O_TMPFILE | os.O_WRONLY), "wb") as ballast:
                with suppress(OSError):
                    os.posix_fallocate(
                        ballast.fileno(), 0, max(shutil.disk_usage(HOME).free - free, 1)
                    )
                ended = cli(*arguments)
        if ended.code == 5:
            ended.expect(5, saying="Free some disk space")
        return ended.code


def _some_bytes(trial: Trial) -> int:
    """From nothing to about what a run needs, as likely to be small as large."""
    return int(2 ** trial.random.uniform(11, 22))


def full_in_a_run(trial: Trial) -> str:
    disk, earlier = _SmallDisk(), trial.random.choice([0, 1, 1])
    trial.fill_store(earlier)
    code = disk.run(_some_bytes(trial), "gate")
    require(code in (5, trial.true_code), f"exit {code}")
    state = trial.check_recovery(earlier)
    require(code == 5 or state == "complete", f"exit {code} from a run that is {state}")
    return f"{state} ({disk.kind})"


def full_in_a_prune(trial: Trial) -> str:
    disk = _SmallDisk()
    trial.fill_store(runs=2)
    code = disk.run(_some_bytes(trial), "prune", "--keep", 1)
    trial.check_whole(*{0: [1], 5: [1, 2]}.get(code, []))
    require(not list(HOME.glob("store.new.*")), "a draft of the store is left over")
    return f"exit {code} ({disk.kind})"


def _forbid_writing(mounted: bool) -> str:
    if mounted:
        call_libc("mount", None, bytes(HOME), None, _REMOUNT_READ_ONLY, None)
        return "mount"
    for path in (HOME, *HOME.rglob("*")):
        path.chmod(0o555)
    Path.cwd().chmod(0o777)
    # Permissions do not bind root.
    if os.getuid() == 0:
        os.setuid(_NOBODY)
    return "permissions"


def read_only(trial: Trial) -> str:
    mounted = trial.random.random() < 0.5 and _mount_small_disk()
    trial.fill_store()
    whole = Store(HOME).run("latest").run.id
    kill_at_case(trial, trial.random.randrange(trial.n_cases))
    trial.take_calls()
    how = _forbid_writing(mounted)
    statuses = [run["status"] for run in cli("runs", "--json").expect(0).json]
    require(statuses == ["RUN_ERROR", "DECIDED"], f"the runs are listed as {statuses}")
    cli("gate", "latest").expect(5)
    cli("gate", whole, "--allow-stale", "--html", "report.html").expect(trial.true_code)
    for reading in (
        ["inspect", whole, "--case", "c0"],
        ["export", whole, "--output", "exported"],
        ["push", whole, "--to", "pushed"],
        ["prune", "--keep", 1, "--dry-run"],
    ):
        cli(*reading).expect(0)
    for writing in (["gate"], ["prune", "--keep", 1]):
        cli(*writing).expect(5, saying="Make that folder writable")
    require(not trial.take_calls(), "calls were spent that could not be stored")
    return how


def _damage(trial: Trial, data: bytes, start: int) -> tuple[str, bytes]:
    at, length = trial.random.randrange(start, len(data)), trial.random.choice([16, 512, 4096])
    lines = data[start:].splitlines(keepends=True)
    digits = [n for n in range(at, min(at + 4096, len(data))) if data[n : n + 1].isdigit()] or [at]
    flipped = bytearray(data)
    flipped[digits[0]] ^= 1
    ways = {
        "cut": data[:at],
        "zeros": data[:at] + bytes(length) + data[at + length :],
        "noise": data[:at] + trial.random.randbytes(length) + data[at + length :],
        "one bit": bytes(flipped),
        "repeated lines": data + b"".join(lines[len(lines) // 2 :]),
    }
    way = trial.random.choice(list(ways))
    return way, ways[way]


def torn_journal(trial: Trial) -> str:
    trial.write_project()
    journal = kill_at_case(trial, trial.random.randrange(20, trial.n_cases))
    written = journal.read_bytes()
    way, damaged = _damage(trial, written, written.index(b" executions "))
    journal.write_bytes(damaged)
    stored = Store(HOME).run("latest")
    _, judged = trial.audit(stored, intact=False)
    # A line is whole if its own bytes are, and the line break before it.
    whole = [
        line
        for line in written.splitlines()
        if b" judgments " in line and b"\n%b\n" % line in damaged
    ]
    require(len(judged) == len(whole), f"{len(judged)} judgments from {len(whole)} whole lines")
    trial.check_gate(stored, judged)
    cli("inspect", "--failures").expect(0)
    cli("run").expect(trial.true_code)
    return way


def damaged_store(trial: Trial) -> str:
    trial.fill_store()
    data = STORE.read_bytes()
    for _ in range(trial.random.choice([1, 1, 8])):
        _, data = _damage(trial, data, 0) if data else ("", data)
    if trial.random.random() < 0.3:
        at = trial.random.randrange(3 * 4096)
        data = data[:at] + trial.random.randbytes(64) + data[at + 64 :]
    STORE.write_bytes(data)
    refused = False
    for arguments, code in (
        (["gate", "latest", "--allow-stale"], trial.true_code),
        (["export"], 0),
        (["gate"], trial.true_code),
    ):
        if (ended := cli(*arguments).expect(code, 5)).code == 5:
            refused = bool(ended.expect(5, saying="move it away"))
    if not refused:
        trial.check_whole(2)
        return "harmless"
    STORE.rename("damaged.duckdb")
    cli("gate").expect(trial.true_code)
    trial.check_whole(1)
    return "says how to recover"


def newer_store(trial: Trial) -> str:
    trial.fill_store()
    journal = kill_at_case(trial, 9)
    trial.take_calls()
    with duckdb.connect(STORE, config={"threads": 1}) as connection:
        connection.execute("UPDATE format SET version = version + 1; DROP TABLE spans")
    before = STORE.read_bytes(), journal.read_bytes()
    for arguments in (["gate"], ["gate", "latest"], ["runs"], ["export"], ["prune", "--keep", 1]):
        cli(*arguments).expect(2, saying="Upgrade oloproof")
    require((STORE.read_bytes(), journal.read_bytes()) == before, "the store was changed")
    require(not trial.take_calls(), "calls were spent that could not be stored")
    return "refused untouched"
