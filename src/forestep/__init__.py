"""Tells a wearable robot what its wearer is about to do.

Each name is imported when first used, so that a robot never loads what only training needs.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "Command": "control.command",
    "Controller": "control.controller",
    "ForestepError": "errors",
    "Intent": "runtime.intent",
    "Model": "runtime.model",
    "Profile": "control.profile",
    "Recognizer": "runtime.recognizer",
    "Recording": "recording",
    "analyse": "workflows.analyse",
    "bench": "workflows.bench",
    "calibrate": "workflows.calibrate",
    "check": "workflows.check",
    "compare": "workflows.compare",
    "demo": "workflows.demo",
    "describe": "readers",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "for_device": "calibration.device",
    "init": "intake.drafting.draft",
    "label": "workflows.label",
    "load": "runtime.recognizer",
    "load_dataset": "intake.load",
    "parallel": "training.executor",
    "personalise": "workflows.personalise",
    "predict": "workflows.predict",
    "predict_files": "workflows.predict",
    "rank_sensors": "workflows.rank_sensors",
    "read": "readers",
    "read_study": "study.study",
    "record": "workflows.record",
    "run": "workflows.run",
    "torque": "workflows.torque",
    "torque_files": "workflows.torque",
    "train": "workflows.train",
    "watch": "page.watching",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("forestep")
    if name not in _MODULES:
        raise AttributeError(f"module 'forestep' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"forestep.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
