"""DuET Lab's window. It never imports torch, ultralytics or cv2: training happens in other processes."""

import os

os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"
os.environ["QT_API"] = "pyside6"
