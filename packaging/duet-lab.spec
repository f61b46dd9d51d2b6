# A one-folder bundle, with `duet` and `duet-lab` in dist/duet-lab. From the project's root, with it installed:
#
#     pip install pyinstaller && pyinstaller packaging/duet-lab.spec
#
# It holds whichever build of torch, and whichever extras, that environment has.

from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

ROOT = Path(SPECPATH).parent
VERSIONED = ["torch", "torchvision", "ultralytics", "numpy", "numba", "pillow", "opencv-python", "pyqtgraph"]
MODELS = ["auto", "detr", "deformable_detr", "dinov2", "resnet", "timm_backbone", "vit"]

data = [(str(ROOT / "resources"), "duet_engine/_resources"), *collect_data_files("ultralytics", includes=["cfg/**"])]
data += [item for name in [*VERSIONED, "pyside6-essentials"] for item in copy_metadata(name)]
hidden = [*collect_submodules("duet_engine"), *collect_submodules("app")]
hidden += [f"matplotlib.backends.backend_{kind}" for kind in ("agg", "pdf", "svg")]
if find_spec("transformers"):
    hidden += [name for model in MODELS for name in collect_submodules(f"transformers.models.{model}")] + ["timm"]
    data += collect_data_files("kernels")

analysis = Analysis(
    [str(ROOT / "packaging" / "bundle.py")],
    pathex=[str(ROOT)],
    datas=data,
    binaries=collect_dynamic_libs("torchvision", search_patterns=["*.so", "*.pyd"]),
    hiddenimports=hidden,
    excludes=["tkinter", "triton", "pytest", "mypy", "hypothesis", "polars"],
    module_collection_mode={"duet_engine": "py"},  # Numba caches its kernels by their source files
)
# OpenCV brings a Qt 5 of its own for windows that are never opened.
analysis.binaries = [item for item in analysis.binaries if "cv2/qt/" not in Path(item[0]).as_posix()]
archive = PYZ(analysis.pure)
programs = [
    EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=name == "duet")
    for name in ("duet", "duet-lab")
]
COLLECT(*programs, analysis.binaries, analysis.datas, name="duet-lab")
