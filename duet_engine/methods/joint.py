from duet_engine.detectors.base import Detector
from duet_engine.methods.base import Method, blank
from duet_engine.methods.task import Task


class Joint(Method):
    """The upper bound: from the pretrained weights, train on the data of all tasks so far at once."""

    name, title = "joint", "Joint training"
    caveat = "not exemplar-free: it trains on every earlier task's images"
    independent = rehearses = True

    def start(self, task: Task) -> Detector:
        return blank(task)
