"""Where the dataset's files come from. A key is a file's path from the root, with `/`."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol

from mmad_tasks.data import pins
from mmad_tasks.data.local_root import LocalRoot
from mmad_tasks.errors import MMADError


class Root(Protocol):
    """The dataset's files. Every failure, a key that leaves the root too, is an `MMADError`."""

    def annotation(self, name: str) -> Path:
        """The local path of one of the three JSON files, downloaded and verified if need be."""

    def require(self, keys: Iterable[str]) -> None:
        """Make sure that every key can be read, downloading if need be."""

    def has(self, key: str) -> bool:
        """Whether the key can be read now. Never downloads."""

    def read(self, key: str) -> bytes:
        """A file's content. Safe from several threads and processes. Never downloads."""

    def open(self, key: str) -> AbstractContextManager[IO[bytes]]:
        """As `read`, for a caller that wants only the file's start."""

    def files_under(self, folder: str) -> list[str]:
        """The sorted keys of the files directly in a folder, if any. Never downloads."""


def open_root(location: Path | None) -> Root:
    """The root that MMAD_DATA names, or for None the pinned Hub files. Uses no network."""
    if location is None:
        # Imported here so that a local root does not pay for loading huggingface_hub.
        from mmad_tasks.data.hub_root import HubRoot

        return HubRoot()

    folder = Path(os.path.expanduser(location)).absolute()
    if not os.path.isdir(folder):
        problem = "is a file" if os.path.exists(folder) else "does not exist"
        raise MMADError(
            f"MMAD_DATA names {folder}, which {problem}. Set it to the folder that holds "
            f"{pins.QUESTIONS} and the images, or unset it to have the dataset downloaded."
        )
    in_authors_checkout = folder / "dataset" / "MMAD"
    if os.path.isdir(in_authors_checkout) and not os.path.exists(folder / pins.QUESTIONS):
        return LocalRoot(in_authors_checkout)
    return LocalRoot(folder)
