from duet_engine.detectors.base import Detector
from duet_engine.methods.base import Method
from duet_engine.methods.task import Task

# The paper's datasets spell some of COCO's classes differently; the control would be unfairly weak without these.
COCO_NAMES = {
    "aeroplane": "airplane",
    "bike": "bicycle",
    "diningtable": "dining table",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}
_SILENT = -100.0


class ZeroShot(Method):
    """The pretrained detector as it is, with classes matched by name. A class it lacks is never detected."""

    name, title = "zero-shot", "Zero-shot"
    caveat = "does not train"
    independent, trains = True, False
    needs = {"pretrained classes": "it detects only what the pretrained head knows"}

    def start(self, task: Task) -> Detector:
        detector = task.model(0)
        known = {name.casefold() for name in detector.classes}
        wanted = list(dict.fromkeys(task.old_classes + task.classes()))
        names = [name if name in known else COCO_NAMES.get(name, name) for name in map(str.casefold, wanted)]
        detector.set_classes(names)
        detector.classes = wanted
        weights, missing = detector.weights(), [row for row, name in enumerate(names) if name not in known]
        for name in detector.class_rows():
            weights[name][missing] = _SILENT if weights[name].ndim == 1 else 0
        detector.load(weights)
        return detector
