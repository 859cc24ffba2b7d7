"""Checks that the package in the given folder compiles and runs an ONNX model alone."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

MODEL = """<ir_version: 10, opset_import: ["" : 22]>
g (float[N,1,3] x) => (float[N,1,2] y) <float[1,1,2] w = {1.0, 10.0}> { y = Conv(x, w) }
"""


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(folder))
    import warpfold
    from warpfold import onnx_backend

    assert Path(warpfold.__file__).is_relative_to(folder)
    for library in (folder / "warpfold/lib").iterdir():
        needed = subprocess.check_output(["ldd", library], text=True)
        assert "libLLVM" not in needed, needed
        assert "libMLIR" not in needed, needed

    (notices,) = folder.glob("*.dist-info/licenses/third-party")
    for name in ("flatbuffers", "lld", "llvm", "mlir", "protozero", "xxhash", "zstd"):
        assert any((notices / name).iterdir()), name

    model, x = onnx.parser.parse_model(MODEL), np.array([[[1, 2, 3]]], np.float32)
    assert onnx_backend.run_model(model, x)[0].tolist() == [[[21, 32]]]
    with tempfile.TemporaryDirectory() as scratch:
        path, module = Path(scratch, "model.onnx"), Path(scratch, "model.wfm")
        onnx.save(model, path)
        tool = folder / "warpfold/bin/warpfold-compile"
        subprocess.run([tool, path, "--shape=x:1x1x3", "-o", module], check=True)
        assert warpfold.load(module)(x).tolist() == [[[21, 32]]]


if __name__ == "__main__":
    main()
