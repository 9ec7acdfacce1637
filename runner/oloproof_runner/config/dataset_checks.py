"""Checks the files that `dataset` names, before any is read."""

from pathlib import Path

from oloproof_runner.config.cross_checks import absent_file
from oloproof_runner.config.document import Where
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.dataset.source import DatasetFiles, file_names
from oloproof_runner.errors import Problem


def dataset_files(draft: ConfigDraft, root: Path, problems: list[Problem]) -> DatasetFiles | None:
    """Return the dataset, or None if the config's mistakes keep it from being read."""
    known_problems = len(problems)
    earlier: dict[tuple[int, int], str] = {}
    for index, name in enumerate(file_names(draft.dataset)):
        where: Where = ("dataset", index) if isinstance(draft.dataset, list) else ("dataset",)
        if problem := absent_file(draft, where, root / name):
            problems.append(problem)
            continue
        found = (root / name).stat()
        if (identity := (found.st_dev, found.st_ino)) in earlier:
            message = f"{name} is the same file as {earlier[identity]}"
            problems.append(draft.document.problem(where, message, "List each file once."))
        earlier.setdefault(identity, name)
    if draft.dataset is None or len(problems) > known_problems:
        return None
    return DatasetFiles.of(root, draft.dataset, draft.columns, draft.sheet)
