"""Tells a wearable robot what its wearer is about to do.

Each name is imported when first used, so that a robot never loads what only training needs.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

# The stub lists the public names, for editors and for this module alike.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_MODULES = {node.names[0].name: str(node.module) for node in _STUB.body if isinstance(node, ast.ImportFrom)}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("forestep")
    if name not in _MODULES:
        raise AttributeError(f"module 'forestep' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_MODULES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
