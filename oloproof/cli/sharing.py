"""`export`, `push` and `verify`."""

from typer import Typer


def register(app: Typer) -> None: ...
