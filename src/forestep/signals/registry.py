"""Every block, by the `kind` that it is saved under. Which file holds a block is no part of the model format."""

from functools import cache
from typing import Any

from forestep.errors import ForestepError
from forestep.plugins import modules

_PACKAGES = ("inputs", "features", "heads")


@cache
def block_types() -> dict[str, Any]:
    names = (vars(module) for package in _PACKAGES for module in modules(f"forestep.signals.{package}").values())
    return {item.kind: item for held in names for item in held.values() if _is_block(item)}


def block_type(kind: str) -> Any:
    if kind not in block_types():
        raise ForestepError(f'the model holds a block "{kind}" that this forestep does not know. Upgrade forestep.')
    return block_types()[kind]


def _is_block(found: object) -> bool:
    return isinstance(found, type) and hasattr(found, "new_state") and "kind" in vars(found)
