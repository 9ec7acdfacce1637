"""Reads `gate --resume` and `gate --merge`, and spells the command that finishes a gate."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from oloproof.gate.job_identity import job_identity
from oloproof.gate.start import Start
from oloproof_runner.errors import ConfigError


def gate_start(
    resume: str | None,
    merge: str | None,
    push: Sequence[str],
    job_key: str | None,
    options: Mapping[str, object] | None,
) -> Start:
    """Return where the gate starts from. `resume` is the empty text if it has no address.

    The finishing command repeats `options`. They are None if no command can finish this gate.
    """
    if resume is not None and merge is not None:
        raise ConfigError(
            "--merge and --resume cannot be used together\n"
            "    `gate --resume ADDRESS` takes the shards there too, and calls what they lack."
        )
    for option, address in (("--resume", resume or None), ("--merge", merge)):
        if address is not None:
            from oloproof.bundles.locations import parse_location
            from oloproof.gate.resume import check_address

            parse_location(address)
            check_address(address, option)
    job = job_identity(job_key)
    if options is None:
        return Start(resume, merge, job)
    pushes = (("--push", target) for target in push)
    last = "--resume", resume or merge or True
    return Start(resume, merge, job, gate_command([*options.items(), *pushes, last]))


def gate_command(options: Iterable[tuple[str, object]]) -> str:
    """Return the `oloproof gate` command with those of the options that have a value."""
    words = (word for name, value in options if value for word in _words(name, value))
    return shlex.join(["oloproof", "gate", *words])


def _words(option: str, value: object) -> list[str]:
    if value is True:
        return [option]
    if isinstance(value, list):
        return [word for one in value for word in _words(option, one)]
    return [f"{option}={value}"] if str(value).startswith("-") else [option, str(value)]
