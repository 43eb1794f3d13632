"""Holds an `Anonymizer`'s models, which threads share and each process loads for itself."""

import ctypes
import logging
import multiprocessing
import os
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from weakref import WeakSet

import cv2
import numpy as np

from orveil.core.errors import InputError
from orveil.core.parallel import CORES
from orveil.core.protocols import ContentDetectors, Frame, Models, Site
from orveil.core.settings import RunSettings
from orveil.models.runtime.engine import select_device
from orveil.runners import loading
from orveil.runners.offline import OfflineJob

log = logging.getLogger("orveil")

_BLANK = Frame(0, 0.0, np.full((56, 56, 3), 128, np.uint8))
_LOADING = RLock()
_holders: "WeakSet[ProcessModels]" = WeakSet()
_is_forked = False


@dataclass(frozen=True)
class LoadedModels:
    general: Models
    site: Site | None
    content: ContentDetectors


class ProcessModels:
    """Loads the models for `settings` when this process first asks for them."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._loaded: dict[bool, LoadedModels] = {}  # by whether they have full precision

    def for_video(self) -> LoadedModels:
        return self._get(self._settings.analysis.full_precision)

    def for_pictures(self) -> LoadedModels:
        """A picture has no neighbouring frame to make up for a miss at lower precision."""
        return self._get(True)

    def load_all(self) -> None:
        """Downloads and converts all that is needed, so that no worker has to."""
        self.for_pictures()
        for notice in self.for_video().general.notices:
            log.warning(notice)

    def _get(self, full_precision: bool) -> LoadedModels:
        if full_precision not in self._loaded:
            with _LOADING:
                if full_precision not in self._loaded:
                    _holders.add(self)
                    self._loaded[full_precision] = _load(self._settings, full_precision)
        return self._loaded[full_precision]


def _load(settings: RunSettings, full_precision: bool) -> LoadedModels:
    load_site = OfflineJob.create(Path(), settings).site  # this refuses contradictory options
    device, callers = settings.models.device, 1
    if _is_forked or multiprocessing.parent_process():
        # Workers share the cores, so each takes one. 0 leaves OpenCV's inherited pool alone,
        # where 1 would wait for threads that the fork did not copy.
        cv2.setNumThreads(0)
        device, callers = _device_in_worker(device), CORES
    analysis = settings.analysis.model_copy(update={"full_precision": full_precision})
    settings = replace(settings, models=replace(settings.models, device=device), analysis=analysis)
    general = loading.model_loader(settings, callers)()
    site = load_site(general) if load_site else None
    content = loading.content_models(device, full_precision, callers)
    # Networks load on first use, so use each now.
    for models in dict.fromkeys([general, site.teacher if site else general]):
        models.detect([_BLANK])
        models.detect_bodies(_BLANK)
    if site and site.has_student:
        site.run_student(_BLANK)
    for kind in settings.render.hide:
        content[kind.value]
    return LoadedModels(general, site, content)


def _device_in_worker(named: str | None) -> str:
    """Returns the device to use. A fork cannot use a GPU that its parent has opened."""
    device = select_device(named)
    if device == "cpu" or _can_open(device):
        return device
    cure = 'start the workers with "spawn", as in DataLoader(multiprocessing_context="spawn")'
    if named:
        raise InputError(f"A forked worker cannot use {named}. Give device='cpu', or {cure}.")
    log.warning("This forked worker runs orveil on the CPU. To use the GPU, %s.", cure)
    return "cpu"


def _can_open(device: str) -> bool:
    import torch

    if not device.startswith("cuda"):
        return not _is_forked
    try:
        torch.cuda.init()
    except RuntimeError:
        return False
    return True


def _after_fork_in_child() -> None:
    """Sets the parent's models aside. To run or even free them would wait for its threads."""
    global _is_forked
    _is_forked = True
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder._loaded))  # not even freed at exit
        holder._loaded = {}
    _LOADING.release()


if hasattr(os, "register_at_fork"):
    # A fork waits for any loading to end, or the child would inherit locks that are held.
    os.register_at_fork(
        before=_LOADING.acquire,
        after_in_parent=_LOADING.release,
        after_in_child=_after_fork_in_child,
    )
