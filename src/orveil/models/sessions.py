"""Opens ONNX Runtime sessions, with its telemetry off. Import this before `onnxruntime`."""

import os
from typing import Any

import numpy as np

from orveil.core.parallel import CORES
from orveil.models.arrays import Network, check_finite

# ONNX Runtime's official builds report to Microsoft, unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def open_session(model: str | bytes, threads: int = CORES, device: str = "cpu") -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for the builds that do not read the variable
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors come as exceptions as well
    options.intra_op_num_threads = threads
    # Several networks take turns on the same cores, and each sees ever new sizes.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False
    providers: list[Any] = ["CPUExecutionProvider"]
    kind, _, index = device.partition(":")
    if kind == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": int(index or 0)}))
    return onnxruntime.InferenceSession(model, options, providers)


def wrap_session(session: Any) -> Network:
    """Runs a session image by image: as fast on a CPU, and int8 then fits each image's range."""
    names = [one.name for one in session.get_inputs()]

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        results = [
            session.run(None, {n: one[None] for n, one in zip(names, row, strict=True)})
            for row in zip(*map(np.ascontiguousarray, inputs), strict=True)
        ]
        return [check_finite(np.concatenate(parts)) for parts in zip(*results, strict=True)]

    return run
