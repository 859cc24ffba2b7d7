import sys

from .command import main
from .models import SUITES

sys.exit(main("python -m bench.suites", list(SUITES)))
