"""Every model that can be trained, by task and name."""

from forestep.errors import ForestepError, did_you_mean
from forestep.training.learner import Learner
from forestep.training.papers import classical, paper_xgboost, window_nets
from forestep.training.start import trees as start_trees
from forestep.training.state import stream_net, threshold, trees

_FAMILIES = (classical, paper_xgboost, start_trees, stream_net, threshold, trees, window_nets)


def learners(task: str) -> dict[str, Learner]:
    offered = (learner for module in _FAMILIES for learner in module.LEARNERS)
    return {learner.name: learner for learner in offered if learner.task == task}


def learner(task: str, name: str) -> Learner:
    if name not in (known := learners(task)):
        raise ForestepError(f'no model "{name}" for the {task} task. {did_you_mean(name, known)}')
    return known[name]
