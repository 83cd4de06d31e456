"""A run's output folder. It belongs to one set of settings and data, and becomes a model folder at the end."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ..errors import InputError
from ..models.captioner import CaptionerModel
from ..models.processing import CaptionProcessor
from .settings import OPERATIONAL, Settings

FORMAT_VERSION = 1
RECORD, SETTINGS, HISTORY = "run.json", "settings.yaml", "history.json"
_LOCK, _DRAFT = ".lock", ".draft"
# What these name is compared by content, so the folders may move.
_LOCATIONS = ("backbone", "init_from", "pretrain_images")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def is_claimed(self) -> bool:
        return (self.path / RECORD).exists()

    @property
    def is_finished(self) -> bool:
        return (self.path / HISTORY).exists()

    def refuse_another_run(self, settings: Settings, identity: dict[str, Any]) -> None:
        """`identity` is whatever else is known so far that must not change: the method, the data, the start."""
        advice = "name another --output_dir, or delete this one to start again"
        if not self.is_claimed:
            if self.path.exists() and {entry.name for entry in self.path.iterdir()} - {_LOCK, _DRAFT, SETTINGS}:
                raise InputError(f"{self.path} holds files that are not a training run's; name another --output_dir")
            return
        record = json.loads((self.path / RECORD).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer rscap; upgrade to continue it")
        before = {**asdict(Settings()), **record["settings"]}  # a setting added since then had its default
        changes = [
            f"{name} was {before[name]} and is now {value}"
            for name, value in asdict(settings).items()
            if value != before[name] and name not in (*OPERATIONAL, *_LOCATIONS)
        ]
        changes += [f"other {name}" for name, value in identity.items() if value != record["identity"][name]]
        if changes:
            raise InputError(f"{self.path} holds a run with other settings or data ({'; '.join(changes)}); {advice}")

    @contextmanager
    def claim(self, settings: Settings, identity: dict[str, Any]) -> Iterator[None]:
        """Holds the folder against a second launch. The system lets go of the lock if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"another training run is writing to {self.path}") from error
        with lock:
            self.refuse_another_run(settings, identity)
            if not self.is_claimed:
                record = {"format_version": FORMAT_VERSION, "identity": identity, "settings": asdict(settings)}
                with self._drafting(last=RECORD) as draft:
                    (draft / SETTINGS).write_text(yaml.safe_dump(asdict(settings), sort_keys=False), encoding="utf-8")
                    (draft / RECORD).write_text(json.dumps(record, indent=2))
            yield

    def finish(self, history: dict[str, Any], trained: tuple[CaptionerModel, CaptionProcessor] | None) -> None:
        with self._drafting(last=HISTORY) as draft:
            for part in trained or ():
                part.save_pretrained(draft)
            (draft / HISTORY).write_text(json.dumps(history, indent=1))

    @contextmanager
    def _drafting(self, last: str) -> Iterator[Path]:
        """Files appear only once all are written, and `last`, which says that they are there, after the rest."""
        draft = self.path / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        yield draft
        for file in sorted(draft.iterdir(), key=lambda file: (file.name == last, file.name == "config.json")):
            file.replace(self.path / file.name)
        draft.rmdir()
