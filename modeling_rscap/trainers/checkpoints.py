"""Checkpoints that are known to be whole: a seal with every file's checksum is written last."""

import json
import logging
import shutil
import zlib
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

logger = logging.getLogger(__name__)

SEAL = "seal.json"
KEPT = 2


class Resumable(TrainerCallback):
    """A callback with state of its own in each checkpoint."""

    def save(self, checkpoint: Path) -> None:
        raise NotImplementedError

    def restore(self, checkpoint: Path) -> None:
        raise NotImplementedError


def seal(checkpoint: Path, finished: bool) -> None:
    """Mark a checkpoint as whole, and only then let the oldest go."""
    checksums = {file.name: _checksum(file) for file in sorted(checkpoint.iterdir()) if file.name != SEAL}
    (checkpoint / SEAL).write_text(json.dumps({"finished": finished, "files": checksums}, indent=1))
    for old in _checkpoints(checkpoint.parent)[KEPT:]:
        shutil.rmtree(old)


def last_whole_checkpoint(stage_folder: Path) -> Path | None:
    """Newer ones that were cut short are removed, since the run is about to write them again."""
    for checkpoint in _checkpoints(stage_folder):
        try:
            if all(_checksum(checkpoint / name) == value for name, value in _read_seal(checkpoint)["files"].items()):
                return checkpoint
        except FileNotFoundError, ValueError:
            pass
        logger.warning(f"{checkpoint} is not whole, so it is passed over")
        shutil.rmtree(checkpoint)
    return None


def ends_its_stage(checkpoint: Path) -> bool:
    return _read_seal(checkpoint)["finished"]


def _read_seal(checkpoint: Path) -> dict[str, Any]:
    return json.loads((checkpoint / SEAL).read_bytes())


def _checkpoints(stage_folder: Path) -> list[Path]:
    """The newest first."""
    steps = {folder: folder.name.removeprefix("checkpoint-") for folder in stage_folder.glob("checkpoint-*")}
    return sorted((folder for folder in steps if steps[folder].isdigit()), key=lambda folder: -int(steps[folder]))


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
