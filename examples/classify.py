"""Exports a pretrained ResNet-18 to ONNX, compiles it and classifies a photograph."""

import argparse
import sys
from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image, ImageOps
from timm.data.config import resolve_model_data_config
from timm.data.imagenet_info import ImageNetInfo
from timm.data.transforms_factory import create_transform

import warpfold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: a cat")
    parser.add_argument(
        "--model", type=Path, default=Path("resnet18.onnx"), help="where to export"
    )
    parser.add_argument("--target", help="default: the GPU's, or else host")
    args = parser.parse_args()

    if args.photo:
        photo = ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
    else:
        photo = Image.fromarray(skimage.data.chelsea())
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    x = create_transform(**resolve_model_data_config(network))(photo)[None]
    torch.onnx.export(network, (x,), args.model, verbose=False)

    logits = warpfold.compile(args.model, target=args.target)(x)

    labels = ImageNetInfo()
    for share, index in zip(*logits[0].softmax(0).topk(5), strict=True):
        print(f"{share:6.1%}  {labels.index_to_description(int(index))}")


if __name__ == "__main__":
    try:
        main()
    except (warpfold.Error, OSError) as error:
        sys.exit(f"error: {error}")
