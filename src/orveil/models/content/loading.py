"""Loads the models for text, screens, speech and the endoscope, each when it is first needed."""

from functools import cached_property
from pkgutil import resolve_name
from threading import Lock
from typing import Any

from orveil.core.files import sha256_of_all
from orveil.core.records import ModelRecord
from orveil.models import catalogue, selection
from orveil.models.runtime.engine import Engine, select_device


class ContentModels:
    """Implements `protocols.ContentDetectors`. `callers` threads use it at once."""

    def __init__(
        self, device: str | None = None, full_precision: bool = False, callers: int = 1
    ) -> None:
        self._choices, self._loading = (device, full_precision, callers), Lock()
        self._located: dict[str, selection.LocalModel] = {}
        self._adapters: dict[str, Any] = {}

    @cached_property
    def _engine(self) -> Engine:
        device, full_precision, callers = self._choices
        return Engine(select_device(device), full_precision, callers)

    def _locate(self, role: str) -> selection.LocalModel:
        if role not in self._located:
            self._located[role] = selection.locate(catalogue.CONTENT[role])
        return self._located[role]

    def record(self, role: str) -> ModelRecord:
        """Text has two models, which share a record."""
        record = (local := self._locate(role)).record()
        if role != "text":
            return record
        check = selection.locate(catalogue.TEXT_LINES)
        name, sha256 = f"{record.name}, {check.model.name}", sha256_of_all([local.path, check.path])
        return record.model_copy(update={"name": name, "sha256": sha256})

    def __getitem__(self, role: str) -> Any:
        with self._loading:
            if role not in self._adapters:
                local = self._locate(role)
                adapter = resolve_name(f"orveil.models.content.{local.model.adapter}")
                self._adapters[role] = adapter(local, self._engine)
            return self._adapters[role]
