"""Every request for the dataset: whole files, a zip's listing, single members of a zip.

Only calls that huggingface_hub has had since 0.36 are used.
"""

import io
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipInfo

import tenacity
from huggingface_hub import (
    HfFileSystem,
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

from mmad_tasks.dataset import pins
from mmad_tasks.dataset.roots.zips import Members, list_members, open_member

# Holds a zip's end records, and likewise the name and extra fields that precede a member's data.
_RECORD_BYTES = 1024


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, HfHubHTTPError) and error.response is not None:
        status = error.response.status_code
        return status in (403, 429) or status >= 500  # An expired redirect answers 403.
    # The HTTP client, and so its errors, depend on the release. The disk's errors have a number.
    lasts = isinstance(error, FileNotFoundError) or getattr(error, "errno", None)
    return isinstance(error, Exception) and not lasts


# huggingface_hub waits out a 429 and resumes a dropped download itself. This adds what it leaves
# out: a fresh redirect, garbled bytes, and the request with which HfFileSystem starts.
_retried = tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    wait=tenacity.wait_exponential(multiplier=2),
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)


def cached_file(name: str) -> Path | None:
    """Where a Hub file lies in the cache at its pinned revision, if it does. Uses no network."""
    path = try_to_load_from_cache(
        pins.HUB_REPO, name, repo_type="dataset", revision=pins.PINS[name].revision
    )
    return Path(path) if isinstance(path, str) else None


@_retried
def download(name: str) -> Path:
    if name.endswith(".zip") and not (blob := _blob(name)).is_file():
        # hf_hub_download starts again in each process, so it only links what is fetched here.
        url = hf_hub_url(
            pins.HUB_REPO, name, repo_type="dataset", revision=pins.PINS[name].revision
        )
        size = get_hf_file_metadata(url).size
        blob.parent.mkdir(parents=True, exist_ok=True)
        with _partial(name).open("ab") as file:
            http_get(
                url,
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=size,
                displayed_filename=name,
            )
        _partial(name).replace(blob)
    return Path(
        hf_hub_download(pins.HUB_REPO, name, repo_type="dataset", revision=pins.PINS[name].revision)
    )


def _blob(name: str) -> Path:
    """Where the Hub cache keeps a file's content, for any revision."""
    repository = f"datasets--{pins.HUB_REPO.replace('/', '--')}"
    return Path(constants.HF_HUB_CACHE, repository, "blobs", str(pins.PINS[name].sha256))


def _partial(name: str) -> Path:
    return _blob(name).with_suffix(".partial")


def download_boxes() -> bytes:
    # Sent with no headers, so the Hub's token stays away from GitHub.
    response = http_backoff("GET", pins.BOXES_URL, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
    hf_raise_for_status(response)
    return response.content


class RemoteZip:
    """A pinned zip on the Hub, read by ranges. Safe from several threads."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._path = f"datasets/{pins.HUB_REPO}@{pins.PINS[name].revision}/{name}"
        self._hub = HfFileSystem()

    @_retried
    def members(self) -> Members:
        with self._open(read_ahead=_RECORD_BYTES) as file:
            # Buffer the end records first. zipfile would fetch them in three requests, and
            # report a failed one as "File is not a zip file".
            file.seek(-min(_RECORD_BYTES, file.seek(0, io.SEEK_END)), io.SEEK_END)
            file.read(_RECORD_BYTES)
            return list_members(file)

    @_retried
    def download_size(self) -> int:
        """The bytes that `download` still has to fetch."""
        fetched = _partial(self._name).stat().st_size if _partial(self._name).is_file() else 0
        return 0 if _blob(self._name).is_file() else self._hub.size(self._path) - fetched

    @_retried
    def read(self, member: ZipInfo) -> bytes:
        # Reading ahead by the member's own size makes it one request, where the default of 5 MB
        # would be mostly waste. Requests count against the Hub's rate limit.
        with self._open(read_ahead=member.compress_size + _RECORD_BYTES) as file:
            return open_member(file, member).read(member.file_size)

    def _open(self, read_ahead: int) -> BinaryIO:
        return self._hub.open(self._path, "rb", block_size=read_ahead, cache_type="readahead")
