"""Tells whether a change leaves a project alone, for the Action's `paths` input.

A wrong "unchanged" is a pass without evidence, so every doubt raises ConfigError, and the caller
then gates.
"""

import glob
import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from oloproof.ci.base_commit import SUBMODULE_MODE
from oloproof.ci.globs import Patterns
from oloproof.gate.changed_environment import DEPENDENCY_FILES
from oloproof.gate.git import run_git
from oloproof.importers.config import ImportConfig
from oloproof_runner.config.included_files import named_files
from oloproof_runner.config.project import load_config
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings

_MODULE = re.compile(r"(\w+)[\w.]*:[\w.]+")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_LINK_MODE = "120000"


def first_change(
    config: Path,
    others: Sequence[Path],
    paths: str,
    base: str,
    settings: Settings,
    imports: bool = False,
) -> str | None:
    """Return a file that differs from `base` and concerns the project, or None if there is none.

    `paths` has one glob on each line, and `others` are further files or folders of the project.
    The base's config is not read: if it names other files, it has changed itself.
    A gate that `imports` result files needs no config, and its `others` may be globs.
    """
    root = Path(run_git(config.parent, "rev-parse", "--show-toplevel")).resolve()
    options = ["--raw", "--no-renames", "--ignore-submodules=none", "-z"]
    listing = _entries(run_git(root, "diff", *options, base, "--"))
    changed = {
        name: details[1:].split()[:2]
        for details, name in zip(listing[::2], listing[1::2], strict=True)
    }
    staged = (entry.partition("\t") for entry in _entries(run_git(root, "ls-files", "-sz")))
    tracked = {name: details.split()[:1] for details, _, name in staged}
    given = Patterns(filter(None, map(str.strip, paths.splitlines())))
    given.require_matches({*tracked, *changed})
    if imports:
        ImportConfig.load(config, settings)
        globs = [one.absolute() for one in others]
    else:
        globs = _suite_globs(root, config, tracked, settings)
    own = _own_files(root, config, others, globs, settings)
    links = {name for name, modes in tracked.items() if _LINK_MODE in modes}
    # Below the root, the project's modules are in its folder, which is watched whole.
    is_at_root = config.parent.resolve() == root
    modules = {name for name in tracked if is_at_root and name.endswith(".py")}
    while True:
        watched = Patterns(f"./{name}" for name in own)
        followed = {name for name in links if _concerns(name, tracked[name], given, watched)}
        imported = set(filter(watched.matches, modules))
        if not (followed or imported):
            return next((n for n in changed if _concerns(n, changed[n], given, watched)), None)
        links, modules = links - followed, modules - imported
        for link in filter(Path.is_symlink, (root / name for name in followed)):
            own |= _names(root, link.parent / link.readlink())
        own.update(one for name in imported for one in _imported_files(root / name))


def _concerns(name: str, modes: list[str], *patterns: Patterns) -> bool:
    may_be_a_folder = _LINK_MODE in modes or SUBMODULE_MODE in modes
    return any(
        one.matches(name) or (may_be_a_folder and one.may_match_inside(name)) for one in patterns
    )


def _suite_globs(
    root: Path, config: Path, tracked: Container[str], settings: Settings
) -> list[Path]:
    """Return the system's `code_paths`, or raise ConfigError if git lacks the suite."""
    folder = config.parent.resolve()
    loaded = load_config(config, settings)
    for path in (folder / config.name, *loaded.dataset_files(folder).paths):
        if (name := _name(root, path)) not in tracked:
            raise ConfigError(f"{name} is not in git, so a change to it cannot be seen")
    return [folder / pattern for pattern in loaded.system.code_paths]


def _own_files(
    root: Path, config: Path, others: Iterable[Path], globs: list[Path], settings: Settings
) -> set[str]:
    """Return the project's files and folders, as globs from the repository's root."""
    folder = config.parent.resolve()
    named = [
        *(one.absolute() for one in (config, *others)),
        *(folder / text for text in _file_names(read_keys(config, settings))),
    ]
    # At the root, the folder is the whole repository, and `paths` could never skip anything.
    if folder != root:
        named.append(folder)
    above = [up for up in (folder, *folder.parents) if up.is_relative_to(root)]
    globs = [
        *globs,
        *(up / pattern for up in above for pattern in DEPENDENCY_FILES),
    ]
    return {
        ".github",
        *(name for path in named for name in _names(root, path)),
        *(_name(root, one) for path in globs for one in (path, Path(os.path.realpath(path)))),
    }


def _file_names(value: Any) -> Iterator[str]:
    """Yield each text of a config that could name a file, even one that the change deleted."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _file_names(inner)
    elif isinstance(value, str) and value and value.isprintable():
        if module := _MODULE.fullmatch(value):
            yield from _module_files(module[1])
        yield value
    if isinstance(value, str):
        yield from named_files(value)


def _imported_files(path: Path) -> Iterator[str]:
    try:
        source = path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    for package, listed in _IMPORT.findall(source):
        for name in re.findall(r"(?:^|,)\s*(\w+)", package or listed):
            yield from _module_files(name)


def _module_files(name: str) -> list[str]:
    return [f"{up}{name}{end}" for up in ("", "src/") for end in ("", ".py")]


def _names(root: Path, path: Path) -> set[str]:
    """Return a path as globs, as it is written and past its links, since git lists each apart."""
    return {glob.escape(_name(root, one)) for one in (path, Path(os.path.realpath(path)))}


def _name(root: Path, path: Path) -> str:
    return os.path.relpath(path, root)


def _entries(listing: str) -> list[str]:
    return listing.split("\0")[:-1]
