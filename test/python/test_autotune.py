"""Autotuning, and the file that keeps its results."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import dialect
import translate
import warpfold
from dialect import Symbol, Window
from harness import Case, Runner, run_tool
from warpfold._compiler import emit

# As the first release wrote it. Every later one must open it.
VERSION_1 = """warpfold-tuning 1
// From the workstation.
host 00112233aabbccdd #wf.loop<threads = 128, tile = [1, 8]> // map f16[4, 8]: 2.0 us
sm_90a 00112233aabbccdd #wf.blas<chunk = [64, 32]>
"""


def pool():
    case = Case("pool")
    x, _ = case.input((2, 3, 10, 24), torch.float32)
    case.expect_pytorch(lambda F, x: F.max_pool2d(x, 2), x)
    return case


def records(path):
    return [line for line in path.read_text().splitlines() if " #wf." in line]


def schedules(source, **options):
    return re.findall(
        r"schedule +(.*)", emit(source, report="text", **options).decode()
    )


def with_schedule(record, schedule):
    return " ".join([*record.split()[:2], schedule])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph.tuning"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """The one record of `pool()`."""
    path = tmp_path_factory.mktemp("tuned") / "pool.tuning"
    warpfold.compile(pool().source, target="host", autotune=True, tuning=path)
    (line,) = records(path)
    return line


def _network(case):
    x, _ = case.input((2, 8, 8, 8), torch.float16, dialect.channels_last(4), "ties")
    weight, _ = case.input((8, 8, 3, 3), x.dtype, x.order, "ties")

    def layers(F, x, weight):
        return F.max_pool2d(F.relu(F.conv2d(x, weight, padding=1)), 2)

    case.expect_pytorch(layers, x, weight)


def _symbolic(case):
    x, _ = case.input((Symbol(3, min=1, max=8), 3, 10, 12), torch.float32)
    case.expect_pytorch(lambda F, x: F.avg_pool2d(x, 2), x)


def _strided(case):
    data = case.random((6, 20), torch.bfloat16)
    case.expect(case.given(data, strides=[1, 8]) * 2, data * 2)


def _scatter(case):
    (base, zeros), (updates, data) = (case.input((5, 4), torch.float32) for _ in "ab")
    indices = case.given(torch.arange(5).flip(0))
    case.expect_close(
        dialect.scatter("add", base, indices, updates, 0), zeros + data.flip(0)
    )


@pytest.mark.parametrize("build", [_network, _symbolic, _strided, _scatter])
def test_a_tuned_module_is_right_and_the_file_gives_it_again(
    runner, case, build, path, capfd
):
    build(case)
    options = {"target": runner.target, "tuning": str(path)}
    tuned = emit(case.source, autotune="on", **options)
    count = len(records(path))
    assert f"[{count}/{count}] " in capfd.readouterr().err
    Runner(runner.name, tuning=str(path)).check(case)

    text = path.read_text()
    assert emit(case.source, **options) == tuned
    assert emit(case.source, autotune="on", **options) == tuned
    assert path.read_text() == text
    assert not capfd.readouterr().err


@pytest.mark.parametrize("target", ["host", "sm_90a"])
def test_a_record_decides_the_schedule_with_no_gpu(record, path, target):
    chosen = "#wf.loop<threads = 96, tile = [1, 1, 3]>"
    line = with_schedule(record, chosen).replace("host", target)
    # As an editor on Windows would save it.
    path.write_bytes(f"\ufeffwarpfold-tuning 1\r\n\r\n{line}\r\n".encode())
    assert schedules(pool().source, target=target, tuning=str(path)) == [chosen]
    assert schedules(pool().source, target="sm_80", tuning=str(path)) != [chosen]


@pytest.mark.parametrize("fields", ["resident = 4", "step = [1, 8], resident = 2"])
def test_a_depthwise_record_of_version_1_still_applies(path, fields):
    x, w = "tensor<10x8xf16>", "tensor<3x8xf16>"
    source = f"""func.func @main(%x: {x}, %w: {w}) -> {x} {{
      %y = wf.depthwise %x, %w <axes = [0], size = [3], pads_begin = [1],
          pads_end = [1]> : ({x}, {w}) -> {x}
      return %y : {x}
    }}"""
    warpfold.compile(source, target="host", autotune=True, tuning=path)
    (record,) = records(path)
    fields = f"<threads = 32, tile = [10, 8], {fields}>"
    path.write_text(f"warpfold-tuning 1\n{with_schedule(record, '#wf.loop' + fields)}")
    expected = ["#wf.depthwise" + fields]
    assert schedules(source, target="host", tuning=str(path)) == expected
    # Another record rewrites the file in today's version.
    warpfold.compile(pool().source, target="host", autotune=True, tuning=path)
    assert schedules(source, target="host", tuning=str(path)) == expected


def test_equal_fusions_share_a_record_whatever_their_names(record, path):
    graph = dialect.Graph()
    inputs = [graph.input((2, 3, 10, 24), torch.float32, name=name) for name in "ab"]
    source = graph.text(*(translate.F.max_pool2d(x, 2) for x in inputs))
    warpfold.compile(source, target="host", autotune=True, tuning=path)
    assert [line.split()[1] for line in records(path)] == [record.split()[1]]


def test_new_records_join_the_old_in_order(path):
    path.write_text(VERSION_1)
    warpfold.compile(pool().source, target="host", autotune=True, tuning=path)
    header, *lines = path.read_text().splitlines()
    assert header == "warpfold-tuning 2"
    assert [line for line in lines if line in VERSION_1] == VERSION_1.splitlines()[1:]
    assert len(records(path)) == 3
    assert records(path) == sorted(records(path))


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    real, link = tmp_path / "100%.tuning", tmp_path / "link"
    real.touch()
    link.symlink_to(real)

    def tune(rows):
        graph = dialect.Graph()
        lhs, rhs = (graph.input(shape, torch.float64) for shape in ((rows, 4), (4, 4)))
        source = graph.text(dialect.matmul(lhs, rhs))
        warpfold.compile(source, target="host", autotune=True, tuning=link)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(tune, range(2, 14)))
    assert len(records(real)) == 12
    assert sorted(tmp_path.iterdir()) == [real, link]


@pytest.mark.parametrize(
    "schedule",
    [
        "#wf.loop<threads = 128, tile = [1, 1, 999]>",
        "#wf.loop<threads = 128, colour = 3>",
        "#wf.retired<threads = 128>",
        "#wf.window<axes = [0], size = [2]>",
        "#wf.blas<chunk = [1]>",
    ],
)
def test_a_stale_record_is_skipped_and_then_replaced(record, path, capfd, schedule):
    path.write_text(f"warpfold-tuning 1\n{with_schedule(record, schedule)}\n")
    source = pool().source
    assert schedules(source, tuning=str(path)) == schedules(source)
    remarks = capfd.readouterr().err
    assert f"{path}:2: remark: skipped a record that no longer applies: " in remarks
    assert "keep the model's choice: 1 of 1" in remarks
    if "retired" in schedule:
        warpfold.compile(source, target="host", autotune=True, tuning=path)
        (line,) = records(path)
        assert schedule not in line


@pytest.mark.parametrize("autotune", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("warpfold-tuning 3\n", ":1: this tuning file has version 3, but"),
        ("func.func @main() {}\n", ":1: this is not a tuning file"),
        ("\0\1\2", ":1: this is not a tuning file"),
        (VERSION_1[:-6], ":4: the tuning file is damaged"),
        (VERSION_1 + "<<<<<<< HEAD\n", ":5: the tuning file is damaged"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(path, text, message, autotune):
    path.write_text(text)
    with pytest.raises(warpfold.Error, match=re.escape(f"{path}{message}")):
        warpfold.compile(pool().source, target="host", autotune=autotune, tuning=path)
    assert path.read_text() == text


def test_a_missing_file_or_folder_is_an_error(path):
    with pytest.raises(warpfold.Error, match=r"cannot read .*graph\.tuning"):
        warpfold.compile(pool().source, target="host", tuning=path)
    with pytest.raises(warpfold.Error, match=r"cannot write .*graph\.tuning/x"):
        warpfold.compile(pool().source, target="host", autotune=True, tuning=path / "x")


def test_a_fusion_too_large_to_time_keeps_its_schedule(path, capfd):
    x = dialect.Graph().input(
        (Symbol(2**19, min=2**19, max=2**20), 2**12), torch.float32
    )
    source = x.graph.text(dialect.pool("max", x, Window([1], [2], [2])))
    assert schedules(source, autotune="on", tuning=str(path)) == schedules(source)
    assert "past the limit of 8 GiB" in capfd.readouterr().err


def test_the_tools(tmp_path, path):
    graph, module = tmp_path / "graph.mlir", tmp_path / "graph.wfm"
    graph.write_text(pool().source)
    compile = "warpfold-compile", graph, "--target=host", "-o", module
    done = run_tool(*compile, "--autotune")
    assert re.search(r"\[1/1\] .* f32\[.*\]: [\d.]+ us, untuned [\d.]+ us", done.stderr)
    assert len(records(path)) == 1
    done = run_tool(
        "warpfold-run", graph, "--device=host", f"--tuning={path}", "--check"
    )
    assert (done.returncode, done.stderr) == (0, "")

    for arguments, message in [
        (("warpfold-run", module, "--autotune"), "is already compiled"),
        (
            ("warpfold-compile", graph, "--autotune", "-o", path),
            "replace the tuning file",
        ),
        (("warpfold-compile", "-", "--autotune", "-o", module), "with --tuning"),
        (
            ("warpfold-compile", graph, "--autotune", "--target=sm_80", "-o", module),
            "needs a GPU",
        ),
    ]:
        done = run_tool(*arguments, CUDA_VISIBLE_DEVICES="")
        assert done.returncode == 1
        assert message in done.stderr
    assert len(records(path)) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_allow_tf32_is_the_attribute_on_every_product(dtype):
    def build(allow_tf32):
        graph = dialect.Graph()
        graph.allow_tf32 = allow_tf32
        x, weight = graph.input((2, 8, 9), dtype), graph.input((8, 8, 3), dtype)
        window = Window([2], [3])
        y = dialect.conv(x, weight, window)
        return graph.text(
            dialect.conv_input_grad(y, weight, window, [9]),
            dialect.conv_filter_grad(x, y, window, weight.order),
            dialect.matmul(graph.input((4, 5), dtype), graph.input((5, 6), dtype)),
        )

    allowed = emit(build(False), emit="wf", **{"allow-tf32": "on"})
    assert allowed == emit(build(True), emit="wf")
    assert (b"allow_tf32" in allowed) == (dtype == torch.float32)
    assert b"allow_tf32" not in emit(build(False), emit="wf")


def test_check_allows_for_tf32(runner, tmp_path):
    graph = dialect.Graph()
    x = graph.input((2, 32, 6, 6), torch.float32, dialect.channels_last(4))
    y = translate.F.conv2d(x, graph.input((32, 32, 3, 3), x.dtype, x.order))
    source = tmp_path / "graph.mlir"
    source.write_text(graph.text(y))
    done = run_tool(
        "warpfold-run", source, f"--device={runner.name}", "--allow-tf32", "--check"
    )
    assert done.returncode == 0, done.stderr
