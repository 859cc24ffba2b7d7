"""Checks and times Warpfold beside PyTorch. Run `python -m bench --help`."""
