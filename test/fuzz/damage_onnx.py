"""Compiles damaged ONNX files under a memory cap, and prints what became of each.

A crash or a hang ends it with a signal, and leaves that file in the folder.
"""

import argparse
import random
import resource
import signal
import warnings
from pathlib import Path

import seeds

import warpfold
from warpfold._compiler import emit

MEMORY_CAP = 8 * 10**9
SECONDS_OF_A_HANG = 120


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at, size = rng.randrange(len(data) + 1), rng.randint(1, 8)
        old = data[at : at + size]
        flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in old[:1]) + old[1:]
        overwritten = [bytes(len(old)), b"\xff" * len(old), rng.randbytes(len(old))]
        data[at : at + size] = rng.choice([*[flipped] * 5, *overwritten, b"", old * 2])
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def try_to_compile(path, compiled):
    data = path.read_bytes()
    shapes = [("shape", f"{n}=1..40") for n in seeds.DIMENSIONS if n.encode() in data]
    try:
        # Most damage that is let through changes only a name.
        if (graph := emit(path, shapes, emit="wf")) not in compiled:
            compiled.add(graph)
            emit(path, shapes, target="sm_90a", emit="ptx")
    except warpfold.Error as error:
        return f"refused: {str(error)!r}"
    return "compiled"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--many", action="store_true", help="start from more models")
    arguments = parser.parse_args()

    models = [*seeds.make_onnx(arguments.many)]
    (arguments.folder / "weights.bin").write_bytes(bytes(64))
    path = arguments.folder / "damaged.onnx"
    rng, compiled = random.Random(arguments.seed), set()
    warnings.filterwarnings("ignore", ".* for this model")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    for _ in range(arguments.count):
        path.write_bytes(damage(rng.choice(models), rng))
        signal.alarm(SECONDS_OF_A_HANG)
        print(try_to_compile(path, compiled), flush=True)
