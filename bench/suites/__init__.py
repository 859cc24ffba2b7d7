"""Times suites of whole models. Run `python -m bench.suites --help`."""
