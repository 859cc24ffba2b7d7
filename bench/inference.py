"""Times the convolutional suite and the held-out models, as `bench.suites` does."""

import sys

from .suites.command import main

if __name__ == "__main__":
    sys.exit(main("python -m bench.inference", ["convolutional", "held-out"]))
