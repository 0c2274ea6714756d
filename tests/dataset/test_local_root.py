import multiprocessing
import os
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hub_stand_in import zip_bytes

from mmad_tasks.dataset.pins import BOXES, KNOWLEDGE, QUESTIONS
from mmad_tasks.dataset.roots import local_root, open_root
from mmad_tasks.errors import MMADError

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:1b0f\nsize 1663225174\n"
KEYS = [f"VisA/candle/test/good/{number:03}.JPG" for number in range(6)]
IMAGES = {key: key.encode() * 200 for key in KEYS}
NESTED = {f"VisA/{key}": content for key, content in IMAGES.items()}
HALF = {key: IMAGES[key] for key in KEYS[:3]}
ZIP = zip_bytes(IMAGES)
LITTER = {
    "VisA/candle/test/good/.DS_Store": b"litter",
    "VisA/candle/test/good/._000.JPG": b"litter",
    "VisA/candle/test/good/deeper/000.JPG": b"not directly in the folder",
}
LAYOUTS = {
    "folders": IMAGES | LITTER,
    "zip": {"VisA.zip": zip_bytes(IMAGES | LITTER)},
    "stored zip": {"VisA.zip": zip_bytes(IMAGES, zipfile.ZIP_STORED)},
    "both": IMAGES | {"VisA.zip": ZIP},
    "partly extracted": HALF | {KEYS[3]: b"", "VisA.zip": ZIP},
    "extra level in folders": NESTED,
    "extra level in the zip": {"VisA.zip": zip_bytes(NESTED)},
    "folders beside a truncated zip": IMAGES | {"VisA.zip": ZIP[:200]},
    "folders beside a pointer": IMAGES | {"VisA.zip": LFS_POINTER},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def assert_serves_the_images(root):
    root.require(iter(KEYS))
    assert {key: root.read(key) for key in KEYS} == IMAGES
    assert root.files_under("VisA/candle/test/good") == KEYS
    assert root.has(KEYS[0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_is_read_and_never_written_to(tmp_path, layout):
    folder = write(tmp_path / "my good [data]", LAYOUTS[layout])
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    for path in before:
        path.chmod(0o555)
    root = open_root(folder)
    assert_serves_the_images(root)
    assert root.files_under("VisA/none") == root.files_under(KEYS[0]) == []
    assert not root.has("VisA/candle")
    assert {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]} == before


@pytest.mark.parametrize("linked", ["VisA", "VisA.zip"])
def test_symlinks_may_lead_out_of_the_root(tmp_path, linked):
    store = write(tmp_path / "store", LAYOUTS["both"])
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / linked).symlink_to(store / linked)
    (tmp_path / "link").symlink_to(tmp_path / "root")
    assert_serves_the_images(open_root(tmp_path / "link"))


def test_authors_checkout_is_a_root(tmp_path):
    write(tmp_path / "dataset" / "MMAD", IMAGES | {QUESTIONS: b"{}"})
    root = open_root(tmp_path)
    assert root.annotation(QUESTIONS) == tmp_path / "dataset" / "MMAD" / QUESTIONS
    assert_serves_the_images(root)


def test_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / "mmad", IMAGES)
    assert_serves_the_images(open_root(Path("~/mmad")))


def test_own_parts_may_have_any_name(tmp_path):
    files = {"Zahnräder 2/a.png": b"a", "loose.png": b"b", "Nuts.zip": zip_bytes({"Nuts/c": b"c"})}
    root = open_root(write(tmp_path, files))
    keys = ["Zahnräder 2/a.png", "./loose.png", "Nuts\\c"]
    assert [root.read(key) for key in keys] == [b"a", b"b", b"c"]


def test_extracted_file_wins_over_the_zip(tmp_path):
    root = open_root(write(tmp_path, {KEYS[0]: b"edited", "VisA.zip": ZIP}))
    assert root.read(KEYS[0]) == b"edited"


@pytest.mark.parametrize(("name", "problem"), [(QUESTIONS, "is a file"), ("x", "does not exist")])
def test_location_must_be_a_folder(tmp_path, name, problem):
    with pytest.raises(MMADError, match=f"MMAD_DATA .* {problem}.*Set it to the folder"):
        open_root(write(tmp_path, {QUESTIONS: b"{}"}) / name)


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        (QUESTIONS, {}, "not found.*jiang-cc/MMAD.*MMAD_DATA"),
        (KNOWLEDGE, {KNOWLEDGE: b""}, "empty"),
        (QUESTIONS, {QUESTIONS: LFS_POINTER}, "Git LFS pointer.*git lfs pull"),
        (BOXES, {}, "githubusercontent.*mmad prepare --boxes-from-masks -o FILE"),
    ],
)
def test_unusable_annotation_is_named_with_the_fix(tmp_path, name, files, message):
    with pytest.raises(MMADError, match=f"{name}.*{message}"):
        open_root(write(tmp_path, files)).annotation(name)


def test_huge_annotation_is_refused(tmp_path):
    os.truncate(write(tmp_path, {QUESTIONS: b"{"}) / QUESTIONS, local_root.MAX_FILE_BYTES + 1)
    with pytest.raises(MMADError, match="over the limit of 256 MB"):
        open_root(tmp_path).annotation(QUESTIONS)


def test_member_that_unpacks_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(local_root, "MAX_FILE_BYTES", 1000)
    with pytest.raises(MMADError, match="over the limit"):
        open_root(write(tmp_path, {"VisA.zip": ZIP})).read(KEYS[0])


def test_lacking_files_are_counted_and_named_by_reason(tmp_path):
    root = open_root(write(tmp_path, {KEYS[0]: b"", KEYS[1]: LFS_POINTER, "Mine/a.png": b"a"}))
    with pytest.raises(MMADError) as error:
        root.require([*KEYS, *KEYS, "Mine/a.png"])
    assert str(error.value).splitlines() == [
        f"Cannot read 6 files under {tmp_path} (MMAD_DATA):",
        f"  {KEYS[0]}: empty",
        f"  {KEYS[1]}: a Git LFS pointer, not the content (run `git lfs pull`)",
        f"  {KEYS[2]}, {KEYS[3]}, {KEYS[4]} and 1 more: not found",
        "Put a complete copy of VisA.zip there, zipped or extracted. Or leave a source out with "
        "MMAD_SOURCES, or unset MMAD_DATA to have the dataset downloaded.",
    ]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (LFS_POINTER, "VisA.zip is a Git LFS pointer"),
        (ZIP[: len(ZIP) // 2], "VisA.zip is truncated"),
        (ZIP[:-1], "VisA.zip is truncated"),
        (b"", "VisA.zip is truncated"),
        (zip_bytes(HALF), "not found"),
    ],
    ids=["pointer", "half", "all but a byte", "empty", "member lacking"],
)
def test_unusable_zip_is_named_as_such(tmp_path, content, reason):
    root = open_root(write(tmp_path, {"VisA.zip": content}))
    assert not root.has(KEYS[-1])
    with pytest.raises(MMADError, match=reason):
        root.require(KEYS)
    with pytest.raises(MMADError, match=reason):
        root.read(KEYS[-1])


def test_damage_to_any_byte_of_a_zip_is_a_clear_error_or_harmless(tmp_path):
    intact = zip_bytes({KEYS[0]: IMAGES[KEYS[0]]})
    messages = []
    for position, byte in enumerate(intact):
        damaged = intact[:position] + bytes([byte ^ 0xFF]) + intact[position + 1 :]
        try:
            assert (
                open_root(write(tmp_path, {"VisA.zip": damaged})).read(KEYS[0]) == IMAGES[KEYS[0]]
            )
        except MMADError as error:
            messages.append(str(error))
    assert any(f"{KEYS[0]} is damaged inside" in message for message in messages)


@pytest.mark.parametrize("method", ["read", "has", "files_under", "require"])
@pytest.mark.parametrize(
    "key", ["../secret", "VisA/../../secret", "..\\secret", "{outside}", "C:/a", "C:a", "", "a\0"]
)
def test_key_that_leaves_the_root_is_refused(tmp_path, method, key):
    write(tmp_path, {"secret": b"secret", "root/VisA/a.png": b"a"})
    key = key.format(outside=tmp_path / "secret")
    with pytest.raises(MMADError, match="not inside the dataset root"):
        getattr(open_root(tmp_path / "root"), method)([key] if method == "require" else key)


def test_threads_and_forked_workers_read_one_zip_at_once(tmp_path):
    root = open_root(write(tmp_path, {"VisA.zip": ZIP}))
    root.require(KEYS)

    def read_often():
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(root.read, KEYS * 50)) == list(IMAGES.values()) * 50

    workers = [multiprocessing.get_context("fork").Process(target=read_often) for _ in range(2)]
    for worker in workers:
        worker.start()
    read_often()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_a_full_run_is_checked_quickly(tmp_path):
    keys = [f"VisA/candle/{number}.JPG" for number in range(17_000)]
    with zipfile.ZipFile(tmp_path / "VisA.zip", "w") as archive:
        for key in keys:
            archive.writestr(key, b"image")
    start = time.process_time()
    open_root(tmp_path).require(keys)
    assert time.process_time() - start < 5


def test_local_root_does_not_load_the_hub_client(tmp_path):
    script = (
        "import sys; from mmad_tasks.dataset.roots import open_root; "
        "open_root(sys.argv[1]).require([]); assert 'huggingface_hub' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=True
    )
