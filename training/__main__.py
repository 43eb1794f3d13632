"""python -m training STEP: see README.md in this folder."""

import argparse
from pathlib import Path

import cv2
import torch

from orveil.models import losses
from orveil.models.decoders import HeadDecoder, KeypointDecoder
from training import features, fit, sources, unlabelled, validate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["people", "features", "heads", "keypoints", "validate"])
    parser.add_argument("--data", type=Path, default=Path("../shared/data/train"))
    parser.add_argument("--cache", type=Path, default=Path("training/cache"))
    parser.add_argument("--weights", type=Path, default=Path("src/orveil/models/weights"))
    parser.add_argument("--shards", type=int, default=180, help="how many shards of features")
    parser.add_argument("--part", default="1/1", help="K/N: this is process K of N making shards")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    cv2.setNumThreads(1)
    args.cache.mkdir(parents=True, exist_ok=True)

    people = args.cache / "coco-people.json"
    if args.step == "people":
        unlabelled.find(args.data, people)
    elif args.step == "features":
        part, parts = map(int, args.part.split("/"))
        shards = list(range(part - 1, args.shards, parts))
        features.extract(sources.read_all(args.data, people), args.cache, shards)
    elif args.step == "validate":
        _, held_out = features.load(args.cache)
        validate.report(sources.read_all(args.data, people), held_out, args.weights)
    else:
        torch.manual_seed(0)
        records = features.load(args.cache)
        decoder, loss = HeadDecoder(), losses.heads
        if args.step == "keypoints":
            records = tuple([r for r in split if "points" in r] for split in records)
            decoder, loss = KeypointDecoder(), losses.keypoints
        checkpoint = args.cache / f"{args.step}.checkpoint"
        weights = args.weights / f"{args.step}.safetensors"
        fit.fit(decoder, loss, records, args.epochs, checkpoint, weights)


main()
