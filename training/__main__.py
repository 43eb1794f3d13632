"""python -m training STEP: see README.md in this folder."""

import argparse
import math
import os
from pathlib import Path

import cv2
import torch
from safetensors.torch import load_file

from orveil.models import catalogue, hub
from orveil.models.builtin.network import BuiltInNetwork
from training import datasets, fit, lines, packing, scope, validate
from training.samples import Samples

# How many of the backbone's last layers each network fine-tunes.
TUNED_LAYERS = {"network": 5, "verifier": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["pack", *TUNED_LAYERS, "validate", "scope", "lines"])
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--repositories", type=Path, default=Path("training/cache/repositories"))
    parser.add_argument("--cache", type=Path, default=Path("training/cache"))
    parser.add_argument("--sets", nargs="+", default=[], help="pack only these")
    parser.add_argument("--pictures", type=float, default=math.inf, help="pack at most so many")
    parser.add_argument("--minutes", type=float, default=90)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--batch", type=int, help="default: 6 on a CPU, 32 on a GPU")
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument("--tuned-layers", type=int, choices=range(13))
    parser.add_argument("--start-from", type=Path, help="weights to begin with")
    parser.add_argument("--verifier", action="store_true", help="validate that network")
    parser.add_argument("--steps", type=int, help="of `scope` or `lines`")
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"), help="for `lines`")
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    args.cache.mkdir(parents=True, exist_ok=True)

    folders = datasets.Folders(args.shared / "data/train", args.repositories)
    reserved = args.shared / "tools/reserved.py"
    if args.step == "scope":
        steps = args.steps or scope.STEPS
        scope.train(folders, reserved, args.cache, steps, args.device, args.start_from)
    elif args.step == "lines":
        steps = args.steps or lines.STEPS
        lines.train(folders, reserved, args.cache, steps, args.device, args.start_from, args.fonts)
    elif args.step == "pack":
        packing.pack(folders, reserved, args.cache, args.sets, args.pictures)
    elif args.step == "validate":
        model = catalogue.VERIFIER if args.verifier else catalogue.NETWORK
        validate.report(packing.load(args.cache, held_out=True), model)
    else:
        _train(args)


def _train(args: argparse.Namespace) -> None:
    torch.manual_seed(list(TUNED_LAYERS).index(args.step))
    tuned = TUNED_LAYERS[args.step] if args.tuned_layers is None else args.tuned_layers
    on_cpu = args.device == "cpu"
    job = fit.Job(
        args.cache / f"{args.step}.checkpoint",
        60 * args.minutes,
        args.device,
        args.batch or (6 if on_cpu else 32),
        processes=args.cores if on_cpu else 1,
        loaders=0 if on_cpu else args.cores - 1,
    )
    network = BuiltInNetwork(hub.locate(catalogue.DINOV2), tuned)
    if args.start_from:
        network.load_state_dict(load_file(args.start_from), strict=False)
    fit.fit(network, Samples(packing.load(args.cache, held_out=False)), job)


main()
