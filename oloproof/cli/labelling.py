"""`labels`, `review` and `evaluators`."""

from typer import Typer


def register(app: Typer) -> None: ...
