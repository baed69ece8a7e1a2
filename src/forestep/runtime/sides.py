"""Whether a model can tell its wearer's left from right by itself."""

from forestep.runtime.model import Model, block_of, device_study
from forestep.signals.inputs.sides import Sides
from forestep.signals.names import side_pairs


def must_be_told_sides(model: Model) -> bool:
    """Whether it has a left and a right sensor that could change places unseen, so that torque must wait.

    That is so unless strides show their sides, or they are built into the device.
    """
    sensors = [sensor for stream in model.streams.values() for sensor in stream.sensors]
    watched = {
        stream.sensors[mask - len(stream.signals)]
        for stream in model.streams.values()
        if (sides := block_of(stream, Sides))
        for mask in sides.masks
    }
    return not all(name in watched or _built_in(model, name) for pair in side_pairs(sensors) for name in pair)


def _built_in(model: Model, sensor: str) -> bool:
    """By the study of the device that the model now reads."""
    for table in device_study(model).values():
        if isinstance(table, dict) and (sensor in table or sensor in table.get("sensors", ())):
            keys = table | table[sensor] if isinstance(table.get(sensor), dict) else table
            if keys.get("built_in"):
                return True
    return False
