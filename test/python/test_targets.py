"""Each GPU of the table, as far as ptxas and the module can tell without it."""

import re
import subprocess
from pathlib import Path

import pytest

import warpfold
from harness import run_tool
from warpfold._compiler import emit

NETWORK = Path(__file__).parents[1] / "frozen/0.1.0/network.mlir"
X, W = "tensor<64x28x28x256xf16>", "tensor<256x3x3x256xf16>"
CONVOLUTION = f"""func.func @main(%x: {X}, %w: {W}) -> {X} {{
  %y = wf.conv %x, %w <axes = [1, 2], size = [3, 3], pads_begin = [1, 1],
      pads_end = [1, 1]> {{layout = "nhwc", filter_layout = "ohwi"}} : ({X}, {W}) -> {X}
  return %y : {X}
}}"""

# NVIDIA's figures: the architecture, and the KiB of shared memory of a block.
GPUS = {
    "sm_80": ("sm_80", 99),
    "a100": ("sm_80", 163),
    "sm_86": ("sm_86", 99),
    "sm_89": ("sm_89", 99),
    "sm_90a": ("sm_90a", 227),
    "h100_pcie": ("sm_90a", 227),
    "sm_100": ("sm_100", 227),
    "sm_120": ("sm_120", 99),
}


def most_shared_kibibytes(source, target):
    code = emit(source, target=target, emit="gpu").decode()
    return max(map(int, re.findall(r"shared_memory_size %c(\d+)", code))) / 1024


@pytest.mark.parametrize("target", GPUS)
def test_a_target_gets_its_own_code(ptxas, target, tmp_path):
    architecture, limit = GPUS[target]
    for source in (NETWORK, CONVOLUTION):
        ptx = emit(source, target=target, emit="ptx").decode()
        assert f"\n.target {architecture}\n" in ptx
        assert most_shared_kibibytes(source, target) <= limit
        module = emit(source, target=target)
        assert f"-arch {architecture} ".encode() in module, "no cubin"
        assert warpfold.Module(module).target == target
    assert ("wgmma" in ptx) == (architecture == "sm_90a")
    (tmp_path / "a.ptx").write_text(ptx)
    command = [ptxas, "-v", f"-arch={architecture}", "a.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert set(re.findall(rb"(\d+) bytes spill", done.stderr)) == {b"0"}


def test_sm_90_is_sm_90a():
    assert emit(NETWORK, target="sm_90") == emit(NETWORK, target="sm_90a")


def test_an_a100_may_use_all_its_shared_memory():
    schedule = (
        "#wf.contraction<tile = [128, 128, 64], warps = [2, 4], channels = 64, "
        "stages = 5, blocks = 108>"
    )
    fused = emit(CONVOLUTION, emit="wf").decode()
    source = re.sub(r"(wf.fusion [^:]*):", rf"\1{{schedule = {schedule}}} :", fused)
    assert most_shared_kibibytes(source, "a100") >= 160
    with pytest.raises(warpfold.Error, match="too much shared memory"):
        emit(source, target="sm_80")


@pytest.mark.parametrize(("target", "count"), [("sm_90a", 132), ("h100_pcie", 114)])
def test_blocks_follow_the_multiprocessors(target, count):
    report = emit(CONVOLUTION, target=target, report="text").decode()
    assert int(re.search(r"blocks = (\d+)", report)[1]) % count == 0


def test_a_kernel_has_one_name_everywhere(tmp_path):
    source = Path(__file__).parents[2] / "examples/resnet_stem.mlir"

    def find_names(text):
        return set(re.findall(r"\bwf_[a-z0-9_]+_\d+\b", text))

    for target in ("host", "sm_90a"):
        reported = find_names(emit(source, target=target, report="text").decode())
        code = emit(source, target=target, emit="llvm").decode()
        assert find_names(code) == reported
        assert any("pool" in name for name in reported)
        assert all(name.encode() in emit(source, target=target) for name in reported)
    profile = run_tool("warpfold-run", source, "--device=host", "--bench").stdout
    assert find_names(profile) == find_names(
        emit(source, target="host", report="text").decode()
    )
