"""The pinned dataset in the Hugging Face cache, fetched as far as a run needs it.

Whole files lie in the Hub cache, where other tools find them too. The assets cache has the rest:

    mmad_tasks/<revision>/VisA/...      images fetched one by one, as in a local root
    mmad_tasks/<commit>/mmad_bbox.json
    mmad_tasks/verified/...             an empty mark for each file whose SHA-256 was right
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZipInfo

from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.utils import tqdm
from huggingface_hub.utils.sha import sha_fileobj
from more_itertools import map_reduce
from tqdm.contrib.concurrent import thread_map

from mmad_tasks.core.writing import write_whole
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.roots import hub_client
from mmad_tasks.dataset.roots.local_root import (
    BOXES_FIX,
    NOT_FOUND,
    Root,
    Unusable,
    check_readable,
    find_member,
    unusable_files_error,
    zip_name,
)
from mmad_tasks.errors import MMADError, log

# From this share of a zip's bytes on, it is fetched whole: one download, not thousands of
# rate-limited requests. It lies well above the tenth that mmad_lite wants.
WHOLE_ZIP_SHARE = 0.2
# Enough to hide the latency of small requests. The Hub answers bursts with 429.
_THREADS = 4

_FIX = (
    "Run `mmad prepare` where the Hub can be reached, with the same HF_HOME and without "
    "HF_HUB_OFFLINE. Or set MMAD_DATA to a copy of the dataset."
)


@dataclass
class _Downloads:
    """Whole zips with their sizes, and single members by key."""

    zips: dict[str, int] = field(default_factory=dict)
    members: dict[str, tuple[hub_client.RemoteZip, ZipInfo]] = field(default_factory=dict)


class HubRoot(Root):
    """Reads like a local root, whose zips are the verified ones in the Hub cache."""

    def __init__(self) -> None:
        self._assets = Path(constants.HF_ASSETS_CACHE) / "mmad_tasks"
        self._boxes = self._assets / pins.PINS[pins.BOXES].revision / pins.BOXES
        super().__init__(self._assets / pins.IMAGES_REVISION)

    def annotation(self, name: str) -> Path:
        if path := self._verified(name):
            return path
        fix = _FIX
        if name == pins.BOXES:
            fix = (
                f"{BOXES_FIX}. The download belongs at {self._boxes}, "
                "a rebuilt file in a folder that MMAD_DATA names."
            )
        with self._fetching(name, fix):
            return self._fetch_whole(name)

    def require(self, keys: Iterable[str]) -> None:
        # With everything in place this takes no lock, so the cache may be read-only.
        lacking = self._unusable(keys)
        if not lacking:
            return
        with self._fetching("the images", _FIX):
            for name in {zip_name(key) for key in lacking}:
                if self._cached(name):  # Perhaps put there by another tool, and not yet verified.
                    self._fetch_whole(name)
            lacking = self._unusable(lacking)  # Also, another rank may have held the lock.
            if lacking and not constants.HF_HUB_OFFLINE:
                self._fetch_images(_downloads_for(lacking))
        super().require(lacking)

    def _zip_path(self, name: str) -> Path | None:
        return self._verified(name)

    def _error(self, reasons: Mapping[str, str]) -> MMADError:
        return unusable_files_error(reasons, "from the Hugging Face cache", _FIX)

    @contextmanager
    def _fetching(self, what: str, fix: str) -> Iterator[None]:
        """Let one rank at a time change the cache, and turn any failure into one message."""
        try:
            self._assets.mkdir(parents=True, exist_ok=True)
            with FileLock(self._assets / "download.lock"):
                yield
        except MMADError:
            raise
        except Exception as error:  # The HTTP client, Xet and the disk share no narrower type.
            cause = " ".join(str(error).split()).rstrip(".")
            raise MMADError(f"Cannot get {what}: {cause}.\n{fix}") from error

    def _fetch_images(self, downloads: _Downloads) -> None:
        zip_bytes = sum(downloads.zips.values())
        member_bytes = sum(member.file_size for _, member in downloads.members.values())
        if total_bytes := zip_bytes + member_bytes:
            log.info(
                "Downloading %s of MMAD (whole zips: %d, single images: %d). Its licence is %s.",
                _size(total_bytes),
                len(downloads.zips),
                len(downloads.members),
                pins.LICENCE,
            )
            # The two caches nearly always share a disk, so the larger part's must hold both.
            in_zips = zip_bytes > member_bytes
            _check_free_disk(Path(constants.HF_HUB_CACHE) if in_zips else self._assets, total_bytes)
        for name in downloads.zips:
            self._fetch_whole(name)

        def fetch_member(key: str) -> None:
            remote, member = downloads.members[key]
            write_whole(self.folder / key, remote.read(member))

        if downloads.members:
            thread_map(
                fetch_member,
                downloads.members,
                max_workers=_THREADS,
                tqdm_class=tqdm,
                desc="Images",
            )

    def _fetch_whole(self, name: str) -> Path:
        if path := self._verified(name):
            return path
        path = self._cached(name) or self._download(name)
        try:
            _verify(name, path)
        except Unusable as reason:
            path.resolve().unlink()  # The content, which would otherwise be linked to again.
            path.unlink(missing_ok=True)
            raise Unusable(f"the copy of {name} was deleted, being {reason}") from None
        write_whole(self._mark(name, path), b"")
        return path

    def _download(self, name: str) -> Path:
        if constants.HF_HUB_OFFLINE:
            raise Unusable("it is not in the cache, and HF_HUB_OFFLINE is set")
        # A mark may have outlived the file that it vouched for.
        for mark in self._assets.glob(f"verified/{name}-*"):
            mark.unlink()
        if name != pins.BOXES:
            return hub_client.download(name)
        write_whole(self._boxes, hub_client.download_boxes())
        return self._boxes

    def _cached(self, name: str) -> Path | None:
        if name == pins.BOXES:
            return self._boxes if self._boxes.is_file() else None
        return hub_client.cached_file(name) if name in pins.PINS else None

    def _verified(self, name: str) -> Path | None:
        path = self._cached(name)
        return path if path and self._mark(name, path).exists() else None

    def _mark(self, name: str, path: Path) -> Path:
        # With the size in its name, a mark does not vouch for a copy that was cut short. The
        # file's time is left out, as copying a cache to a cluster changes it.
        return self._assets / "verified" / f"{name}-{pins.PINS[name].sha256}-{path.stat().st_size}"


def _downloads_for(keys: Iterable[str]) -> _Downloads:
    """Choose for each zip between all of it and single members. Fetches only the listings."""
    downloads = _Downloads()
    unknown = {}
    for name, keys_in_zip in map_reduce(keys, zip_name).items():
        if name not in pins.PINS:
            unknown.update(dict.fromkeys(keys_in_zip, NOT_FOUND))
            continue
        remote = hub_client.RemoteZip(name)
        members = remote.members()
        wanted = {}
        for key in keys_in_zip:
            try:
                wanted[key] = find_member(members, key)
            except Unusable as reason:
                unknown[key] = str(reason)
        size = remote.download_size()
        if sum(member.compress_size for member in wanted.values()) >= WHOLE_ZIP_SHARE * size:
            downloads.zips[name] = size
        else:
            downloads.members.update({key: (remote, member) for key, member in wanted.items()})
    if unknown:
        raise unusable_files_error(
            unknown,
            f"from {pins.HUB_REPO} on the Hub",
            "Set MMAD_DATA to a root that has them, or leave their source out with MMAD_SOURCES.",
        )
    return downloads


def _verify(name: str, path: Path) -> None:
    if name.endswith(".json"):
        check_readable(path)
    else:
        log.info("Checking the SHA-256 of %s.", name)
    if expected := pins.PINS[name].sha256:
        with path.open("rb") as file:
            found = sha_fileobj(file).hex()
        if found != expected:
            raise Unusable(f"corrupt (its SHA-256 is {found}, not {expected})")


def _check_free_disk(folder: Path, needed_bytes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes < needed_bytes:
        raise MMADError(
            f"The download needs {_size(needed_bytes)}, but {folder} has {_size(free_bytes)} free. "
            "Make room, set HF_HOME to a larger disk, or choose fewer sources with MMAD_SOURCES."
        )


def _size(size_bytes: int) -> str:
    return tqdm.format_sizeof(size_bytes, "B")
