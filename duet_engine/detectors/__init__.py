"""Detectors, each behind `base.Detector`."""

import os

# Ultralytics reads these when first imported: no network, no analytics, no installs, no pickled code.
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false", "ULTRALYTICS_SAFE_LOAD": "1"}
# The planner fetches weights. Nothing that a model's folder names is ever fetched.
os.environ |= {"HF_HUB_OFFLINE": "1"}
