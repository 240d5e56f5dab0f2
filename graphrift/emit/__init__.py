"""Graphs and functions as source text. A module here that defines `DIALECT` adds it to the registry."""

import importlib
import pkgutil

from graphrift.emit.dialect import Dialect

_MODULES = (importlib.import_module(f"{__name__}.{info.name}") for info in pkgutil.iter_modules(__path__))
DIALECTS: dict[str, Dialect] = {m.DIALECT.name: m.DIALECT for m in _MODULES if hasattr(m, "DIALECT")}
