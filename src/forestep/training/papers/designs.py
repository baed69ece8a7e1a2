"""The first paper's network, its baselines and its ablations, as options of one definition."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from forestep.training.papers.windows import WindowSettings

ATTENTION = "attention"  # the graph's second output, in a design that has it


class NetworkSettings(WindowSettings):
    epochs: PositiveInt = 100
    windows_per_epoch: NonNegativeInt = 2048  # drawn anew for each epoch; 0 takes all, as the paper does
    patience: PositiveInt = 15  # epochs without a better validation loss
    batch: int = Field(64, ge=4)
    learning_rate: PositiveFloat = 0.001
    decay_epochs: PositiveInt = 20  # the learning rate halves this often


@dataclass(frozen=True)
class Design:
    per_sensor: bool = False  # a branch for each sensor; else one branch reads all channels
    convolution: bool = False
    recurrence: Literal["none", "forward", "both"] = "none"
    attention: bool = False
    statistics: bool = False  # of the window in time and frequency, given to the classifier


DESIGNS = {
    "cnn-bilstm-attention": Design(per_sensor=True, convolution=True, recurrence="both", attention=True),
    "cnn": Design(convolution=True),
    "cnn-lstm": Design(convolution=True, recurrence="forward"),
    "bilstm": Design(recurrence="both"),
    "m1": Design(recurrence="forward"),
    "m2": Design(per_sensor=True, recurrence="forward"),
    "m3": Design(per_sensor=True, recurrence="both"),
    "m4": Design(per_sensor=True, recurrence="both", statistics=True),
    "m5": Design(per_sensor=True, recurrence="both", attention=True),
}
