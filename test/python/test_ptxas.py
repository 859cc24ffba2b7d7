"""What ptxas makes of the benchmark's convolutions."""

import re
import subprocess

import pytest

from bench.cases import load_cases, lower_case
from warpfold._compiler import emit

CASES = [c for c in load_cases() if c.family in ("conv", "conv_grad", "depthwise")]


@pytest.mark.parametrize("benchmark", CASES, ids=lambda case: case.name)
def test_nothing_spills_or_is_serialised(ptxas, benchmark, tmp_path):
    """A C75xx message means that wgmma waits, or that setmaxnreg is ignored."""
    ptx = tmp_path / "kernels.ptx"
    ptx.write_bytes(emit(lower_case(benchmark).bytecode, target="sm_90a", emit="ptx"))
    command = [ptxas, "-v", "-arch=sm_90a", ptx, "-o", tmp_path / "kernels.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    assert not re.search(r"C75\d\d", report)
