"""Registers this package under the name of the one that it stands in for."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec


def install() -> bool:
    """Makes `cuda.core` and `cuda.core.experimental` name this package in this process.

    A `cuda.core` that has been imported already stays, and so do the other packages under `cuda`.

    Returns:
        Whether `cuda.core` is this package now.
    """
    ours = sys.modules[__name__.rpartition(".")[0]]
    if (present := sys.modules.get("cuda.core")) is not None:
        return present is ours
    if "cuda" not in sys.modules and find_spec("cuda") is None:
        sys.modules["cuda"] = module_from_spec(ModuleSpec("cuda", None, is_package=True))
    vars(importlib.import_module("cuda"))["core"] = vars(ours)["experimental"] = ours
    for name in ("cuda.core", "cuda.core.experimental"):
        sys.modules[name] = ours
        for part in ("system", "typing", "utils"):
            sys.modules[f"{name}.{part}"] = getattr(ours, part)
    return True
