"""Sends an exported folder to the Hub as one commit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from ..errors import InputError

logger = logging.getLogger(__name__)

# What an earlier push may have left that this one does not replace. A user's other files stay.
_OUTDATED = ("widget/[0-9]*.png", "model*.safetensors", "model.safetensors.index.json")
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write to it."


@dataclass(frozen=True)
class Repository:
    api: HfApi
    name: str  # owner/name

    @classmethod
    def open(cls, name: str, public: bool = False) -> Self:
        """Creates it if need be, and proves that the token may write to it."""
        api, name = HfApi(), full_name(name)
        with _explained(name):
            api.create_repo(name, private=not public, exist_ok=True)
            # create_repo is content with a repository that the token can only read.
            api.auth_check(name, write=True)
            private = api.model_info(name).private
        if private == public:
            logger.warning(f"{name} already exists and stays {'private' if private else 'public'}")
        return cls(api, name)

    @property
    def url(self) -> str:
        return f"{self.api.endpoint}/{self.name}"

    def upload(self, folder: Path, message: str) -> None:
        files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
        with _explained(self.name):
            others = {file.rfilename for file in self.api.model_info(self.name).siblings or ()} - files.keys()
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                *(CommitOperationAdd(name, path) for name, path in files.items()),
                *(CommitOperationDelete(name) for name in others if any(fnmatch(name, old) for old in _OUTDATED)),
            ]
            self.api.create_commit(self.name, operations, commit_message=message)


def full_name(name: str) -> str:
    """owner/name, where the owner is the token's unless one is given."""
    if not get_token():
        raise InputError(f"pushing to {name} needs a Hub token. {_LOG_IN}")
    with _explained(name):
        validate_repo_id(name)
        return name if "/" in name else f"{HfApi().whoami()['name']}/{name}"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError as error:
        raise InputError(f"{name!r} is not a repository's name, such as owner/my-captioner. {error}") from error
    except Exception as error:  # the client's errors and its HTTP library's share no base class
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (401, 403):
            raise InputError(f"the Hub refused this token for {name} (HTTP {status}). {_LOG_IN}") from error
        raise InputError(f"cannot push to {name}: {' '.join(str(error).split()) or repr(error)}") from error
