"""Runs an orveil command, and says where its processor time went.

python -m benchmarks.stages anonymize cam0.mp4 -o out
"""

import importlib
import inspect
import sys
import threading
import time
from collections import Counter
from functools import reduce, wraps

# Time in a function that is listed does not count for those that called it.
STAGES = {
    "Hashing": ["core.files:sha256"],
    "Decoding": ["io.media.decoding:read_frames"],
    "Choosing keyframes": ["io.media.keyframes:_scan_frames"],
    "Converting to RGB": ["io.media.frame_types:VideoFrame.rgb"],
    "Loading networks": ["models.runtime.engine:Engine.load"],
    "The network": ["models.general:GeneralModels.detect"],
    "Preparing its inputs": [
        "models.builtin.multiscale:level_inputs",
        "models.general:correct_light",
    ],
    "Reading its maps": [
        "models.builtin.postprocess:_decode_heads",
        "models.builtin.postprocess:_decode_people",
        "models.builtin.multiscale:fuse_detections",
    ],
    "Another detector": ["models.general:GeneralModels.detect_bodies"],
    "Knowing the view": ["models.site_models:SiteModels.knows_camera"],
    "Student": ["models.site_models:SiteModels.run_student"],
    "Crop passes": ["models.general:GeneralModels.estimate_poses"],
    "Searching for small heads": [
        "models.general:GeneralModels.search_heads",
        "inference.router:search_frame",
        "inference.head_search:search_heads",
    ],
    "Tracking": [
        "pipeline.box_stages:track_bodies",
        "runners.live.online_analysis:OnlineAnalyser.analyse",
    ],
    "Association": ["pipeline.box_stages:associate"],
    "Planning covers": [
        "redaction.cover_plan:CoverPlan.by_frame",
        "runners.live.cover_planning:LiveCoverPlanner.plan_covers",
    ],
    "Painting": ["release.rendering:paint", "runners.live.camera_worker:paint"],
    "Encoding": ["io.media.encoding:VideoEncoder.add", "io.media.encoding:VideoEncoder.finish"],
}

spent: Counter[str] = Counter()
_thread = threading.local()


def _counted(stage: str, call):
    inner = vars(_thread).setdefault("inner", [0.0])
    inner.append(0.0)
    began = time.thread_time()
    try:
        return call()
    finally:
        took = time.thread_time() - began
        spent[stage] += took - inner.pop()
        inner[-1] += took


def _timed(stage: str, function):
    @wraps(function)
    def call(*arguments, **options):
        return _counted(stage, lambda: function(*arguments, **options))

    @wraps(function)
    def generate(*arguments, **options):
        items = function(*arguments, **options)
        while (item := _counted(stage, lambda: next(items, items))) is not items:
            yield item

    return generate if inspect.isgeneratorfunction(function) else call


def _count_whole_threads() -> None:
    """What no Python thread spent is the encoder's, which has threads of its own."""
    run = threading.Thread.run
    threading.Thread.run = lambda thread: _counted("The rest", lambda: run(thread))


def main() -> None:
    from orveil import cli

    for stage, places in STAGES.items():
        for module, _, name in (place.partition(":") for place in places):
            *owners, last = name.split(".")
            owner = reduce(getattr, owners, importlib.import_module(f"orveil.{module}"))
            setattr(owner, last, _timed(stage, getattr(owner, last)))
    _count_whole_threads()
    spent["Starting Python, imports"] = time.process_time()
    try:
        _counted("The rest", cli.main)
    finally:
        spent["Encoding"] += time.process_time() - spent.total()
        for stage, seconds in spent.most_common():
            print(f"| {stage} | {seconds:.1f} |", file=sys.stdout)


if __name__ == "__main__":
    main()
