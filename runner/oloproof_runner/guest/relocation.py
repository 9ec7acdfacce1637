"""Redirects a baseline's imports from the current work tree to the baseline's own checkout."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from oloproof_runner.guest import files


class Relocation:
    """Rewrites `sys.path`, and as an import finder refuses imports that it could not redirect."""

    def __init__(self, work_tree: Path, checkout: Path) -> None:
        self._work_tree, self._checkout = work_tree, checkout
        self._installed_packages: set[str] = set()

    def install(self) -> None:
        sys.path[:] = [str(self._in_checkout(Path(entry))) for entry in sys.path]
        for distribution, source in self._installed_from_work_tree():
            sys.path[:0] = [str(self._in_checkout(source) / "src"), str(self._in_checkout(source))]
            self._installed_packages |= {
                file.parts[0].removesuffix(".py")
                for file in distribution.files or ()
                if file.suffix == ".py" and not file.name.startswith("_editable")
            }
        sys.meta_path.insert(1, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (finder.find_spec(name, path, target) for finder in later)
        spec = next(filter(None, found), None)
        if spec is None or not spec.has_location or name.partition(".")[0] in files.OUR_PACKAGES:
            return spec
        origin = Path(spec.origin or "").resolve()
        installed = name in self._installed_packages and not origin.is_relative_to(self._checkout)
        if installed or self._is_in_work_tree(origin):
            raise RuntimeError(
                f"the baseline would load {name} from {origin}, which is the candidate's code. "
                "Use --baseline RUN_OR_BUNDLE or --baseline-config FILE instead"
            )
        return spec

    def _is_in_work_tree(self, path: Path) -> bool:
        """Whether a path is in the work tree. A virtual environment inside it does not count."""
        # Either tree may lie within the other, and a path belongs to the inner one.
        is_outer = not self._work_tree.is_relative_to(self._checkout)
        return (
            path.is_relative_to(self._work_tree)
            and not (is_outer and path.is_relative_to(self._checkout))
            and not files.is_library(f"{path}/")
        )

    def _in_checkout(self, path: Path) -> Path:
        real = path.resolve()
        if not self._is_in_work_tree(real):
            return path
        return self._checkout / real.relative_to(self._work_tree)

    def _installed_from_work_tree(self) -> Iterator[tuple[metadata.Distribution, Path]]:
        for distribution in list(metadata.distributions()):
            url = urlsplit(
                json.loads(distribution.read_text("direct_url.json") or "{}").get("url", "")
            )
            source = Path(url2pathname(url.path)).resolve()
            if url.scheme == "file" and self._is_in_work_tree(source):
                yield distribution, source
