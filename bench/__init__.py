"""Checks and times Warpfold beside PyTorch. Run `python -m bench --help`."""

import os

# No import may start CUDA, which does not survive the forks of `bench.pool`.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
