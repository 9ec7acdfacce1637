"""SIGKILL at a random moment of one stretch of code."""

import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import oloproof.cli
from faults.processes import KillTimer, cli, require
from faults.trial import HOME, Trial
from oloproof.bundles import fetch, push
from oloproof_runner.engine.execution import Engine
from oloproof_runner.store import Store, migrations, store
from oloproof_runner.store.database import Connection, Database
from oloproof_runner.store.rows import query_run

_MOST_TRIES = 20
Stretch = Callable[[KillTimer], None]


def inside(owner: Any, name: str) -> Stretch:
    return lambda timer: setattr(owner, name, timer.burning_in(getattr(owner, name)))


def _until_the_first_case(timer: KillTimer) -> None:
    advance = Engine.advance

    def begin(*arguments: Any) -> Any:
        timer.put_out()
        return advance(*arguments)

    Engine.advance = begin
    timer.light()


def kill(trial: Trial, name: str, stretch: Stretch, *arguments: object) -> None:
    """Kill the command in that stretch. A try that ends before the kill is timed and undone."""
    here, before, timing = Path.cwd(), Path("../before"), Path("../timing")
    shutil.copytree(here, before)
    share = trial.random.random()

    def prepare() -> None:
        timer, dispatch = KillTimer(share * trial.spans.get(name, 1e6)), oloproof.cli._dispatch

        def timed(arguments: list[str]) -> int:
            code = dispatch(arguments)
            timing.write_text(str(timer.spent))
            return code

        stretch(timer)
        dispatch, oloproof.cli._dispatch = oloproof.cli._dispatch, timed

    for _ in range(_MOST_TRIES):
        if cli(*arguments, prepare=prepare).code == -signal.SIGKILL:
            return
        trial.spans[name] = float(timing.read_text())
        trial.take_calls()
        shutil.rmtree(here)
        shutil.copytree(before, here)
        os.chdir(here)
    raise RuntimeError(f"no kill landed in {name}")


def kill_at_case(trial: Trial, position: int) -> Path:
    """Leave the journal of a run that died on reaching a case."""

    def prepare() -> None:
        run_case = Engine._run_case

        def dying(engine: Engine, reached: int, replicate: int) -> Any:
            if reached == position:
                os.kill(os.getpid(), signal.SIGKILL)
            return run_case(engine, reached, replicate)

        Engine._run_case = dying

    cli("gate", prepare=prepare).expect(-signal.SIGKILL)
    [journal] = (HOME / "journals").iterdir()
    return journal


def anywhere(trial: Trial) -> str:
    trial.write_project()
    kill(trial, "gate", inside(oloproof.cli, "_dispatch"), "gate")
    return trial.check_recovery()


def among_the_cases(trial: Trial) -> str:
    def stretch(timer: KillTimer) -> None:
        advance = Engine.advance

        async def timed(*arguments: Any) -> None:
            timer.light()
            await advance(*arguments)
            timer.put_out()

        Engine.advance = timed

    trial.write_project()
    kill(trial, "cases", stretch, "gate")
    return trial.check_recovery()


def before_the_first_case(trial: Trial) -> str:
    trial.write_project()
    kill(trial, "start", _until_the_first_case, "gate")
    return trial.check_recovery()


def in_a_journal_import(trial: Trial) -> str:
    """Kill a run during its final journal import or the checkpoint after it."""
    trial.write_project()
    kill(trial, "journal import", inside(Store, "finish"), "gate")
    return trial.check_recovery()


def in_a_recovery(trial: Trial) -> str:
    trial.write_project()
    kill_at_case(trial, trial.random.randrange(5, trial.n_cases))
    kill(trial, "recovery", inside(store, "import_journals"), "runs")
    return trial.check_recovery()


def _to_next_format(connection: Connection) -> None:
    """A fake migration. Half applied, it corrupts every verdict; applied twice, it fails."""
    connection.execute("ALTER TABLE runs ADD COLUMN note VARCHAR")
    for _ in range(2):
        connection.execute("UPDATE judgments SET passed = NOT passed; CHECKPOINT store")


def in_a_migration(trial: Trial) -> str:
    trial.fill_store()
    migrations.STEPS.append(_to_next_format)
    kill(trial, "migration", inside(Database, "_upgrade"), "runs")
    migrations.STEPS.pop()
    old_release = cli("gate", "latest", "--allow-stale").expect(trial.true_code, 2)
    migrations.STEPS.append(_to_next_format)
    [stored] = trial.check_whole(1)
    found = query_run(stored, "SELECT version, note FROM format, runs")
    require(found == [(migrations.current_format(), None)], "not migrated")
    return "new format" if old_release.code == 2 else "old format"


def through_an_alias(trial: Trial) -> str:
    """DuckDB works on a second name of the file, and its log does not outlive the kill."""
    tempfile.tempdir = str(Path.cwd())
    if trial.random.random() < 0.5:
        Path("odd?").mkdir()
        os.chdir("odd?")
    else:
        HOME.mkdir()
        HOME.chmod(0o1777)
    return trial.random.choice([in_a_journal_import, in_a_recovery, in_a_prune])(trial)


def in_a_push(trial: Trial) -> str:
    trial.fill_store()
    kill(trial, "push", inside(push, "_send"), "push", "--to", "pushed")
    verified = cli("verify", "pushed").expect(0, 2)
    if verified.code:
        verified.expect(2, saying="no bundle")
    cli("push", "--to", "pushed").expect(0)
    cli("verify", "pushed").expect(0)
    trial.check_whole(1)
    return "no bundle" if verified.code else "whole bundle"


def in_a_fetch(trial: Trial) -> str:
    trial.fill_store()
    bundle = trial.push()
    shutil.rmtree(HOME)
    cli("gate").expect(trial.true_code)
    ours = Store(HOME).run("latest").run.id
    arguments = "gate", "latest", "--baseline", bundle
    kill(trial, "fetch", inside(fetch, "fetch_run"), *arguments)
    require(Store(HOME).run("latest").run.id == ours, "a fetched run became the latest")
    fetched = [one.run.completeness.lower() for one in Store(HOME).runs(9) if one.run.id != ours]
    cli(*arguments).expect(trial.true_code)
    trial.check_whole(2)
    require(Store(HOME).run("latest").run.id == ours, "a fetched run became the latest")
    return fetched[0] if fetched else "no run yet"


def in_a_prune(trial: Trial) -> str:
    trial.fill_store(runs=3)
    newest = Store(HOME).run("latest").run.id
    kill(trial, "prune", inside(Store, "prune"), "prune", "--keep", 1)
    left = trial.check_whole(1, 3)
    cli("prune", "--keep", 1).expect(0)
    [stored] = trial.check_whole(1)
    require(stored.run.id == newest, "the wrong run was kept")
    require(not list(HOME.glob("store.new.*")), "a draft of the store is left over")
    return "all removed" if len(left) == 1 else "none removed"
