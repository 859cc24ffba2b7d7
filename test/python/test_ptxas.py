"""What ptxas makes of the benchmark's convolutions, and of a chain that barely fits."""

import re
import subprocess

import pytest
import torch

from bench.cases import load_cases, lower_case
from warpfold._compiler import emit
from warpfold._torch.inspection import find_regions

CASES = [c for c in load_cases() if c.family in ("conv", "conv_grad", "depthwise")]


def assert_is_clean(ptxas, source, folder):
    """A C75xx message means that wgmma waits, or that setmaxnreg is ignored."""
    ptx = folder / "kernels.ptx"
    ptx.write_bytes(emit(source, target="sm_90a", emit="ptx"))
    command = [ptxas, "-v", "-arch=sm_90a", ptx, "-o", folder / "kernels.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
    assert not re.search(r"C75\d\d", report)


@pytest.mark.parametrize("benchmark", CASES, ids=lambda case: case.name)
def test_nothing_spills_or_is_serialised(ptxas, benchmark, tmp_path):
    assert_is_clean(ptxas, lower_case(benchmark).bytecode, tmp_path)


def test_gradients_of_wide_keys_and_values_share_one_walk(ptxas, tmp_path):
    """Tiles of half the width would compute every score twice."""

    def gradients(dy, q, k, v, y, largest, share):
        return torch.ops.warpfold.attention_backward(
            dy, q, k, v, None, y, largest, share, None, False, None, 1.0
        )[:3]

    with torch._subclasses.FakeTensorMode():
        heads = [torch.empty(4, 16, 4096, 128, dtype=torch.float16) for _ in range(5)]
        rows = [torch.empty(4, 16, 4096, 1) for _ in range(2)]
    (region,) = find_regions(gradients, heads + rows)
    source = region.build({}).get_source()
    report = emit(source, target="sm_90a", report="text").decode()
    assert re.findall(r"#wf.chain<tile = \[\d+, \d+, (\d+)", report) == ["128", "128"]
    assert_is_clean(ptxas, source, tmp_path)
