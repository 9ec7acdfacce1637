"""The result formats: one for each module in `formats/`."""

from importlib import import_module
from pkgutil import iter_modules

from oloproof.importers import formats
from oloproof.importers.format import ResultFormat

_FOUND: list[ResultFormat] = [
    import_module(f"{formats.__name__}.{module.name}").FORMAT
    for module in iter_modules(formats.__path__)
]
FORMATS = {one.name: one for one in _FOUND}
