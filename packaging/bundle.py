"""The entry point of the PyInstaller bundle. One program is built under two names, `duet` and `duet-lab`."""

import multiprocessing
import sys
from pathlib import Path

if __name__ == "__main__":
    multiprocessing.freeze_support()  # a data loader's processes start here where there is no fork
    if Path(sys.executable).stem == "duet-lab":
        from app.main import main as window

        window()
    else:
        from duet_engine.cli import main

        main()
