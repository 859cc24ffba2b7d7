"""examples/library, built against the archive that CPack makes."""

import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from warpfold._capi import PACKAGE

BUILD = (PACKAGE / "lib").resolve().parent
EXAMPLES = Path(__file__).parents[2] / "examples/library"

pytestmark = [
    pytest.mark.skipif(
        not (BUILD / "CPackConfig.cmake").exists(), reason="needs a build folder"
    ),
    pytest.mark.xdist_group("installed"),
]


def run(*command):
    result = subprocess.run(command, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (archive,) = folder.glob("*.tar.gz")
    run("tar", "-xf", archive, "-C", folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved here")


@pytest.fixture(scope="module")
def built(prefix):
    folder = prefix.parent / "examples"
    run("cmake", "-GNinja", "-S", EXAMPLES, "-B", folder, f"-DWarpfold_ROOT={prefix}")
    run("cmake", "--build", folder)
    return folder


def run_module(built, path):
    return [*map(float, run(built / "run-module", path).split())]


def test_install_gives_what_the_archive_has(prefix, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    files = {path.relative_to(tmp_path) for path in tmp_path.rglob("*")}
    assert files == {path.relative_to(prefix) for path in prefix.rglob("*")}
    assert {path.parts[0] for path in files} == {"bin", "include", "lib", "share"}
    for path in tmp_path.rglob("*.cmake"):
        assert str(BUILD.parent) not in path.read_text()


def test_the_archive_has_the_licences_of_what_it_links(prefix):
    notices = prefix / "share/doc/warpfold/third-party"
    for name in ("dlpack", "flatbuffers", "lld", "llvm", "protozero", "xxhash", "zstd"):
        texts = [path.read_text().lower() for path in (notices / name).iterdir()]
        assert "copyright" in "".join(texts)


def test_a_project_may_ask_for_an_older_release(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Old LANGUAGES C)\n"
        "find_package(Warpfold 0.0.1 REQUIRED)"
    )
    run("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path, f"-DWarpfold_ROOT={prefix}")


def test_tools_find_their_libraries(prefix):
    graph = EXAMPLES.parent / "backward.mlir"
    assert b"matches" in run(prefix / "bin/warpfold-run", graph, "--check")


def test_importer(built, runner, tmp_path):
    module = tmp_path / "thumbnail.wfm"
    run(built / "importer", EXAMPLES / "thumbnail.layers", runner.target, module)
    image = torch.arange(3 * 8 * 12.0).reshape(1, 3, 8, 12)
    blurred = F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    expected = F.max_pool2d(blurred, 2).sqrt().flatten().tolist()
    assert run_module(built, module) == pytest.approx(expected)


def test_importer_says_why_it_declines(built, tmp_path):
    layers = tmp_path / "bad.layers"
    layers.write_text("image 1 1 4 4\nshrink 9\n")
    command = [built / "importer", layers, "host", tmp_path / "bad.wfm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("line 2: the window spans 9")


@pytest.mark.parametrize(
    ("program", "expected"),
    [("build-graph", [0, 9, 1, 16, 4, 25]), ("mlir-pipeline", [0, 3, 1, 4, 2, 5])],
)
def test_other_ways_to_build_a_graph(built, tmp_path, program, expected):
    module = tmp_path / "graph.wfm"
    module.write_bytes(run(built / program))
    assert run_module(built, module) == expected


def test_running_needs_only_the_runtime(built):
    libraries = run("ldd", built / "run-module").decode()
    assert "libwarpfold-runtime" in libraries
    for name in ("libwarpfold-compiler", "libLLVM", "libMLIR", "libcuda"):
        assert name not in libraries
