# ruff: noqa: F821
"""Configures lit, which supplies `config`."""

import os
import shutil
import subprocess
from pathlib import Path

import lit.formats

config.name = "Warpfold"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "frozen"]
config.test_source_root = str(Path(__file__).parent)

cuda = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
config.environment["CUDA_HOME"] = cuda
config.environment["PATH"] = os.pathsep.join(
    [
        config.warpfold_tools_dir,
        config.llvm_tools_dir,
        f"{cuda}/bin",
        os.environ["PATH"],
    ]
)

if shutil.which("ptxas", path=f"{cuda}/bin"):
    config.available_features.add("ptxas")
if Path(cuda, "nvvm/libdevice/libdevice.10.bc").exists():
    config.available_features.add("libdevice")

config.substitutions.append(("%{generated}", f"'{config.generated_dir}'"))

python = shutil.which("python3")
config.substitutions.append(("%python", f"'{python}'"))
if subprocess.run([python, "-c", "import numpy"], capture_output=True).returncode == 0:
    config.available_features.add("numpy")
