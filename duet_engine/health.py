"""System libraries that pip cannot install."""

import ctypes
import os
import sys

from duet_engine.errors import UserError

_DEBIAN = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libfontconfig.so.1": "libfontconfig1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libxkbcommon.so.0": "libxkbcommon0",
}
_DEBIAN_X11 = {
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
}


def _require(who: str, libraries: dict[str, str]) -> None:
    missing = {}
    for library, package in libraries.items() if sys.platform == "linux" else ():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing[library] = package
    if missing:
        raise UserError(
            f"{who} needs {', '.join(missing)}. On Debian or Ubuntu: sudo apt-get install {' '.join(missing.values())}"
        )


def require_window_libraries() -> None:
    """Without these Qt aborts, with a message that names the wrong cause."""
    x11 = os.environ.get("QT_QPA_PLATFORM", "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb") == "xcb"
    _require("the window", _DEBIAN | (_DEBIAN_X11 if x11 else {}))
