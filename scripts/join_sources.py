"""Joins the sources of each folder of lib/ into one file, for clang-tidy.

Parsing MLIR's headers takes most of its time, and is then done once a folder.
So the private names of a folder's files must differ.

Takes the build folder and another, which gets the files and their commands.
Reads the sources on standard input, and prints what to check in their place.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def _can_join(source: Path) -> bool:
    """Some namespaces have names that clash with MLIR's or Warpfold's."""
    opened = re.search(r"using namespace (llvm|mlir::arith);", source.read_text())
    return source.is_relative_to(ROOT / "lib") and not opened


def main() -> None:
    build, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    left = {Path(line).resolve() for line in sys.stdin.read().splitlines()}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source in left:
            left.remove(source)
            # A precompiled header would save clang-tidy no time.
            command = re.sub(r" (-Winvalid-pch|-o) .*", "", entry["command"])
            groups[source.parent if _can_join(source) else source, command].append(
                source
            )

    entries = []
    ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
    for i, ((parent, command), sources) in enumerate(ordered):
        path = sources[0]
        if len(sources) > 1:
            path = folder / f"{parent.name}{i}.cpp"
            path.write_text("".join(f'#include "{each}"\n' for each in sources))
        entries.append(
            {"directory": str(build), "command": f"{command} {path}", "file": str(path)}
        )
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    print(*(entry["file"] for entry in entries), *sorted(left), sep="\n")


if __name__ == "__main__":
    main()
