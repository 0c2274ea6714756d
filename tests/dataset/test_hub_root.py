"""The real huggingface_hub client against a stand-in on the loopback interface."""

import logging
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from hub_stand_in import published, zip_bytes
from huggingface_hub import constants, hf_hub_download

from mmad_tasks.dataset import pins
from mmad_tasks.dataset.pins import BOXES, KNOWLEDGE, PINS, QUESTIONS
from mmad_tasks.dataset.roots import open_root
from mmad_tasks.errors import MMADError

IMAGE_BYTES = 50_000


def images(folder):
    generator = random.Random(folder)
    return {f"{folder}/{n:03}.png": generator.randbytes(IMAGE_BYTES) for n in range(40)}


VISA, GOODS = images("VisA/candle/good"), images("GoodsAD/food box/good")
IMAGES = VISA | GOODS
FEW = list(VISA)[3::10]
FILES = {
    "VisA.zip": zip_bytes(VISA),
    "GoodsAD.zip": zip_bytes(GOODS),
    QUESTIONS: b'{"questions": 1}',
    KNOWLEDGE: b'{"knowledge": 1}',
    BOXES: b'{"boxes": 1}',
}
ZIP_BYTES = len(FILES["VisA.zip"])

few_or_all = pytest.mark.parametrize("keys", [FEW, list(VISA)], ids=["members", "whole zip"])


@pytest.fixture
def waits(monkeypatch):
    """The seconds that retries meant to sleep."""
    seconds = []
    monkeypatch.setattr(time, "sleep", seconds.append)
    return seconds


@pytest.fixture
def home(tmp_path):
    return tmp_path / "hf home"


@pytest.fixture(autouse=True)
def hub(monkeypatch, home, waits):
    with published(FILES, home, monkeypatch) as hub:
        yield hub


def require_and_read(keys):
    root = open_root(None)
    root.require(iter(keys))
    assert [root.read(key) for key in keys] == [IMAGES[key] for key in keys]


def go_offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def download_with_another_tool(revision):
    return Path(hf_hub_download(pins.HUB_REPO, "VisA.zip", repo_type="dataset", revision=revision))


def test_opening_and_reading_neither_download_nor_write(hub, home):
    root = open_root(None)
    assert not root.has(FEW[0])
    assert root.files_under("VisA/candle/good") == []
    with pytest.raises(MMADError, match="mmad prepare"):
        root.read(FEW[0])
    assert hub.requests == []
    assert not home.exists()


@pytest.mark.parametrize("name", [QUESTIONS, KNOWLEDGE, BOXES])
def test_annotation_is_downloaded_once(hub, home, name):
    path = open_root(None).annotation(name)
    assert path.read_bytes() == FILES[name]
    assert path.is_relative_to(home)
    hub.requests.clear()
    assert open_root(None).annotation(name) == path
    assert hub.requests == []


@pytest.mark.parametrize("name", [QUESTIONS, BOXES])
@pytest.mark.parametrize(
    ("served", "reason"),
    [(b"{}", "SHA-256"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer")],
)
def test_wrong_annotation_is_refused_and_does_not_block_the_retry(hub, name, served, reason):
    hub.files[name] = served
    with pytest.raises(MMADError, match=reason):
        open_root(None).annotation(name)
    hub.files[name] = FILES[name]
    assert open_root(None).annotation(name).read_bytes() == FILES[name]


def test_unreachable_box_manifest_can_be_put_in_place_by_hand(hub, home):
    del hub.files[BOXES]
    with pytest.raises(MMADError, match="mmad prepare --boxes-from-masks -o FILE") as error:
        open_root(None).annotation(BOXES)
    place = home / "assets" / "mmad_tasks" / PINS[BOXES].revision / BOXES
    assert str(place) in str(error.value)
    place.parent.mkdir()
    place.write_bytes(FILES[BOXES])
    assert open_root(None).annotation(BOXES) == place


def test_few_images_cost_one_request_each_and_little_more_than_their_bytes(hub):
    require_and_read(FEW)
    assert len(hub.sent("signed")) == len(FEW) + 2  # The zip's end records and its listing.
    assert len(hub.sent("api")) == 2
    assert hub.zip_bytes_sent() < 1.1 * len(FEW) * IMAGE_BYTES
    assert open_root(None).files_under("VisA/candle/good") == FEW


def test_only_the_images_not_yet_kept_are_fetched(hub):
    require_and_read(FEW[:-1])
    hub.requests.clear()
    require_and_read(FEW)
    assert hub.zip_bytes_sent() < 1.5 * IMAGE_BYTES


def test_large_share_fetches_that_zip_whole_into_the_usual_cache(hub, home, caplog):
    with caplog.at_level(logging.INFO, "mmad_tasks"):
        require_and_read(list(VISA)[:20])
    (cached,) = home.glob("hub/datasets--jiang-cc--MMAD/snapshots/*/*")
    assert (cached.parent.name, cached.name) == (pins.IMAGES_REVISION, "VisA.zip")
    assert "GoodsAD.zip" not in {request.name for request in hub.requests}
    assert f"{ZIP_BYTES / 1e6:.2f}MB" in caplog.text
    assert "CC BY-NC-SA 4.0" in caplog.text
    assert open_root(None).files_under("VisA/candle/good") == list(VISA)


def test_each_zip_is_fetched_in_the_way_that_suits_it(hub):
    require_and_read([*FEW, *GOODS])
    assert [request.name for request in hub.sent("signed") if not request.range] == ["GoodsAD.zip"]


@few_or_all
def test_second_run_neither_asks_nor_hashes_nor_writes(hub, home, caplog, keys):
    require_and_read(keys)
    hub.requests.clear()
    (home / "assets/mmad_tasks/download.lock").unlink(missing_ok=True)
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    with caplog.at_level(logging.INFO, "mmad_tasks"):
        caplog.clear()
        require_and_read(keys)
    assert (hub.requests, caplog.text) == ([], "")
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


@few_or_all
@pytest.mark.parametrize(
    ("route", "faults"),
    [
        ("api", ["429", None, "429"]),
        ("api", ["drop"]),
        ("resolve", ["429", None, "429", None, "429"]),
        ("signed", ["429", None, None, "429"]),
        ("signed", ["drop", None, None, "drop"]),
        ("signed", ["expire"]),
        ("signed", [None, None, "expire"]),
        ("signed", [None, None, "drop and expire"]),
    ],
    ids=str,
)
def test_passing_faults_are_survived(hub, keys, route, faults):
    hub.faults[route] = list(faults)
    require_and_read(keys)
    assert not hub.faults[route]


@pytest.mark.skipif(version("huggingface_hub") < "1", reason="it does not read the header")
def test_rate_limit_is_waited_out_for_as_long_as_the_hub_says(hub, waits):
    hub.faults["resolve"] = ["429"]
    require_and_read(FEW)
    assert max(waits) >= 7


def test_dropped_download_resumes_where_it_stopped(hub):
    hub.faults["signed"] = [None, None, "drop"]
    require_and_read(list(VISA))
    assert hub.zip_bytes_sent() < 1.1 * ZIP_BYTES


def test_stopped_download_resumes_in_the_next_run(hub, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    hub.faults["signed"] = [None, None, "drop"]  # After the listing.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("time.sleep", stop)
        open_root(None).require(VISA)
    hub.requests.clear()
    require_and_read(list(VISA))
    assert 0.5 <= hub.zip_bytes_sent() / ZIP_BYTES < 0.6


def test_garbled_member_is_fetched_again(hub):
    hub.faults["signed"] = [None, None, "garble"]
    require_and_read(FEW)
    assert not hub.faults["signed"]  # The garbled reply was served,
    ranges = Counter(request.range for request in hub.requests if request.route == "signed")
    assert sorted(ranges.values())[-2:] == [1, 2]  # and only its range was asked for again.


def test_lasting_fault_is_one_message_and_finished_images_are_kept(hub):
    hub.faults["signed"] = [None] * 4 + ["429"] * 100
    with pytest.raises(MMADError, match=r"(?s)429 .*Too Many Requests.*mmad prepare"):
        require_and_read(FEW)
    assert sum(map(open_root(None).has, FEW)) == 2


def test_forbidden_zip_is_not_called_damaged(hub):
    hub.faults["signed"] = ["expire"] * 100
    with pytest.raises(MMADError, match="403"):
        require_and_read(FEW)


def test_corrupt_zip_is_refused_and_does_not_block_the_retry(hub):
    hub.faults["signed"] = [None, None, "garble"]
    with pytest.raises(MMADError, match=r"VisA.zip was deleted, being corrupt \(its SHA-256"):
        require_and_read(list(VISA))
    assert not open_root(None).has(FEW[0])
    require_and_read(list(VISA))


def test_zip_is_verified_again_after_the_hub_cache_was_cleared(hub, home):
    require_and_read(list(VISA))
    shutil.rmtree(home / "hub")
    for _ in range(2):
        assert not open_root(None).has(FEW[0])
        with pytest.raises(MMADError, match="SHA-256"):
            hub.faults["signed"] = [None, None, "garble"]
            require_and_read(list(VISA))


def test_zip_cut_short_after_it_was_verified_is_noticed():
    require_and_read(list(VISA))
    os.truncate(download_with_another_tool(pins.IMAGES_REVISION), ZIP_BYTES // 2)
    with pytest.raises(MMADError, match="SHA-256"):
        require_and_read(list(VISA))
    require_and_read(list(VISA))


def test_zip_from_another_tool_is_verified_and_used_offline(monkeypatch):
    download_with_another_tool(pins.IMAGES_REVISION)
    go_offline(monkeypatch)
    assert not open_root(None).has(FEW[0])
    require_and_read(FEW)


def test_same_zip_cached_at_another_revision_is_not_fetched_again(hub):
    download_with_another_tool("f" * 40)
    hub.requests.clear()
    require_and_read(FEW)
    assert hub.zip_bytes_sent() < IMAGE_BYTES
    assert all(map(open_root(None).has, VISA))


@few_or_all
def test_full_disk_stops_the_download_before_it_starts(hub, monkeypatch, keys):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(MMADError, match=r"needs .*B, but .* has 1.00kB free.*HF_HOME"):
        require_and_read(keys)
    assert hub.zip_bytes_sent() < IMAGE_BYTES


def test_keys_that_the_hub_lacks_stop_the_download_before_it_starts(hub):
    with pytest.raises(MMADError, match=r"(?s)2 files.*VisA/no.png, Mine/a.png.*MMAD_DATA"):
        open_root(None).require([*VISA, "VisA/no.png", "Mine/a.png"])
    assert hub.zip_bytes_sent() < IMAGE_BYTES


def test_key_that_leaves_the_root_is_refused(hub):
    with pytest.raises(MMADError, match="not inside the dataset root"):
        open_root(None).require(["VisA/../../x.png"])
    assert hub.requests == []


def test_offline_run_says_what_it_lacks(hub, monkeypatch):
    require_and_read(FEW[:1])
    go_offline(monkeypatch)
    hub.requests.clear()
    with pytest.raises(MMADError, match=rf"(?s)3 files.*{FEW[1]}.*mmad prepare.*HF_HUB_OFFLINE"):
        require_and_read(FEW)
    for name in (QUESTIONS, BOXES):
        with pytest.raises(MMADError, match="HF_HUB_OFFLINE is set"):
            open_root(None).annotation(name)
    assert hub.requests == []


@few_or_all
def test_token_goes_to_the_hub_alone(hub, monkeypatch, keys):
    hub.token = "hf_stand_in"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    require_and_read(keys)
    open_root(None).annotation(BOXES)
    assert {request.authorization for request in hub.sent("signed") + hub.sent("github")} == {None}


def test_wrong_token_fails_at_once_and_is_not_shown(hub, monkeypatch, waits):
    hub.token = "hf_stand_in"
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(MMADError, match="Invalid credentials") as error:
        require_and_read(FEW)
    assert "hf_wrong" not in str(error.value)
    assert waits == []


RANK = """
import sys
from mmad_tasks.dataset import pins
from mmad_tasks.dataset.pins import Pin
from mmad_tasks.dataset.roots import open_root

pins.PINS.update({pins!r})
root = open_root(None)
root.annotation(pins.QUESTIONS)
root.require(sys.argv[1:])
print(sum(len(root.read(key)) for key in sys.argv[1:]))
"""


def start_rank(keys, **variables):
    inherited = {name: value for name, value in os.environ.items() if "HF_" not in name}
    return subprocess.Popen(
        [sys.executable, "-c", RANK.format(pins=PINS), *keys],
        env=inherited | variables,
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
    )


def test_ranks_share_one_download_and_a_copy_of_the_cache_works_offline(hub, home, tmp_path):
    keys = [*FEW, *GOODS]
    hub.token = "hf_stand_in"
    variables = {"HF_ENDPOINT": hub.endpoint, "HF_TOKEN": hub.token}
    ranks = [start_rank(keys, HF_HOME=str(home), **variables) for _ in range(3)]
    assert [int(rank.communicate()[0]) for rank in ranks] == [len(keys) * IMAGE_BYTES] * 3
    assert hub.zip_bytes_sent() < 1.1 * len(keys) * IMAGE_BYTES

    copy = shutil.copytree(home, tmp_path / "cluster", symlinks=True)
    shutil.rmtree(home)
    hub.requests.clear()
    rank = start_rank(keys, HF_HOME=str(copy), HF_HUB_OFFLINE="1", **variables)
    assert int(rank.communicate()[0]) == len(keys) * IMAGE_BYTES
    assert hub.requests == []
