"""One record an operator. Importing this package imports every module in it, which fills the registry."""

import importlib
import pkgutil

from graphrift.ops.record import REGISTRY, Alias, Op

for _module in sorted(info.name for info in pkgutil.iter_modules(__path__)):
    importlib.import_module(f"{__name__}.{_module}")

__all__ = ["REGISTRY", "Alias", "Op"]
