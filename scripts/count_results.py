"""Sums up test.sh's steps: a folder each, with JUnit reports and a `failed` mark."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(test: ElementTree.Element) -> str:
    tags = {child.tag for child in test}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def count(step: Path) -> Counter[str]:
    outcomes = Counter(
        outcome(test)
        for report in step.glob("*.xml")
        for test in ElementTree.parse(report).iter("testcase")
    )
    # A linter, or a runner that crashed, counts as one test.
    if (step / "failed").exists():
        return outcomes | Counter(failed=1)
    return outcomes or Counter(passed=1)


def main() -> int:
    total: Counter[str] = Counter()
    for step in sorted(Path(sys.argv[1]).iterdir()):
        outcomes = count(step)
        total += outcomes
        listed = ", ".join(f"{name}={n}" for name, n in sorted(outcomes.items()))
        print(f"{step.name:8} {listed}")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
