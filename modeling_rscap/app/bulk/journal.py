"""The captions of an unfinished job, kept beside its output.

A job that is run again writes its output afresh, taking from here what is already done, so no row can be repeated or
lost wherever the first run was cut. SQLite makes each batch all or nothing, and keeps a second job out.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ...errors import InputError
from .tiles import Outcome, Tile


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.progress")


class Journal:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.database = sqlite3.connect(journal_path(output), timeout=0)

    def begin(self, settings: dict[str, Any], afresh: bool) -> None:
        """Take the lock, and check that what is saved was made with these settings."""
        self.database.executescript(
            """PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
            CREATE TABLE IF NOT EXISTS tiles (key TEXT PRIMARY KEY, outcome TEXT) WITHOUT ROWID;"""
        )
        if afresh or self.is_empty():
            self.database.execute("DELETE FROM settings")
            self.database.execute("DELETE FROM tiles")
        wanted = {name: json.dumps(value, default=str, sort_keys=True) for name, value in settings.items()}
        self.database.executemany("INSERT OR IGNORE INTO settings VALUES (?, ?)", wanted.items())
        saved = dict(self.database.execute("SELECT name, value FROM settings"))
        if changed := [name for name in wanted if saved[name] != wanted[name]]:
            raise InputError(
                f"{self.output} is an unfinished job with other settings ({', '.join(changed)}). "
                "Repeat its command to continue it, or pass --overwrite to start again."
            )
        self.database.commit()

    def is_empty(self) -> bool:
        return self.database.execute("SELECT 1 FROM tiles LIMIT 1").fetchone() is None

    def find(self, tile: Tile) -> Outcome | None:
        row = self.database.execute("SELECT outcome FROM tiles WHERE key = ?", (_key(tile),)).fetchone()
        return Outcome(*json.loads(row[0])) if row else None

    def save(self, done: Iterable[tuple[Tile, Outcome]]) -> None:
        rows = [(_key(tile), json.dumps(outcome)) for tile, outcome in done if outcome.error is None]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?)", rows)


@contextmanager
def open_journal(output: Path, settings: dict[str, Any], afresh: bool) -> Iterator[Journal]:
    """The journal for `output`. It outlives the block only if that is cut short with some work done."""
    path, keep = journal_path(output), True
    try:
        journal = Journal(output)
        with closing(journal.database):
            journal.begin(settings, afresh)
            try:
                yield journal
                keep = False
            finally:
                keep = keep and not journal.is_empty()
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another job is writing {output}. Wait for it, or choose another --output.") from error
        raise InputError(f"Cannot keep progress in {path}: {error}. Delete it, or choose another --output.") from error
    finally:
        if not keep:
            path.unlink()


def _key(tile: Tile) -> str:
    return json.dumps([str(tile.path.absolute()), tile.stamp, tile.window])
