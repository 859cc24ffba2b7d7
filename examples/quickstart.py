"""Finds the edges in a photograph, checks them against PyTorch and writes a PNG."""

import argparse
import sys
from pathlib import Path

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image

import warpfold


def find_edges_in_pytorch(photo: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Does what quickstart.mlir does."""
    planes = torch.tensor(photo).permute(2, 0, 1).double()[:, None]
    resized = F.interpolate(planes, (642, 642), mode="bilinear")
    across = torch.tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]).double()
    sobel = torch.stack([across, -across, across.T, -across.T])[:, None]
    steepest = F.max_pool3d(F.conv2d(resized, sobel), (4, 2, 2))
    return steepest[:, 0].clamp(0, 255).byte().permute(1, 2, 0).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("edges.png"))
    parser.add_argument("--target", help="default: the GPU's, or else host")
    args = parser.parse_args()

    # NASA's portrait of Eileen Collins, in the public domain.
    photo = skimage.data.astronaut()
    module = warpfold.compile(Path(__file__).with_suffix(".mlir"), target=args.target)
    edges = module(photo)

    # The last cast truncates, so any rounding before it can move a pixel by 1.
    difference = np.abs(edges.astype(int) - find_edges_in_pytorch(photo)).max()
    if difference > 1:
        sys.exit(f"error: a pixel differs from PyTorch's by {difference}")
    Image.fromarray(edges).save(args.output, "PNG")
    print(f"Ran on {module.target}, matched PyTorch and wrote {args.output}")


if __name__ == "__main__":
    try:
        main()
    except (warpfold.Error, OSError) as error:
        sys.exit(f"error: {error}")
