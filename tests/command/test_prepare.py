import json
import random
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from command_line import mmad
from hub_stand_in import published, zip_bytes
from huggingface_hub import constants
from made_roots import make_box_root, make_root, save_noise
from PIL import Image

from mmad_tasks.dataset import pins
from mmad_tasks.evaluation.task_files import TASK_FOLDER

QUESTION = {
    "Question": "Any defect?",
    "Options": {"A": "Yes.", "B": "No."},
    "Answer": "A",
    "type": "Anomaly Detection",
}
NUT, BOX, PCB = "DS-MVTec/nut", "MVTec-LOCO/box", "VisA/pcb"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(tmp_path / "root"))
    return make_root(tmp_path / "root")


def test_a_root_without_a_box_manifest_is_whole_for_mmad(root):
    outcome = mmad("prepare")
    assert (outcome.status, outcome.out) == (0, "mmad: ready, 16 images\n")
    assert pins.BOXES_URL in outcome.err
    assert mmad("prepare", "--tasks", "mmad,mmad_bbox").status == 1


def test_all_that_a_root_lacks_is_listed(root, monkeypatch):
    make_box_root(root, {(40, 30): [(1, 1, 5, 5)]})
    assert mmad("prepare").out == "mmad: ready, 16 images\nmmad_bbox: ready, 2 images\n"
    gone = [*root.glob("[GM]*/*/test/*/*"), root / PCB / "test/bad/0.png"]
    for path in gone:
        path.unlink()
    outcome = mmad("prepare")
    assert outcome.status == 1
    listed = {line[9:] for line in outcome.out.splitlines() if line.startswith("lacking: ")}
    assert listed == {path.relative_to(root).as_posix() for path in gone}
    assert mmad("prepare", "--tasks", "mmad", "--limit", 5).status == 0
    monkeypatch.setenv("MMAD_SOURCES", "VisA")
    assert mmad("prepare", "--tasks", "mmad_knowledge, mmad_8shot").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--tasks", "mmad,other"], "no task 'other'"),
        (["--limit", "0"], "1 or more"),
        (["--boxes-from-masks"], "go together"),
        (["-o", "file"], "go together"),
        (["--boxes-from-masks", "-o", "file", "--limit", "1"], "takes no"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(root, arguments, cause):
    outcome = mmad("prepare", *arguments)
    assert (outcome.status, outcome.out) == (1, "")
    assert cause in outcome.err


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Moves a root from MMAD_DATA to the Hub, with a zip for each of its folders."""
    with ExitStack() as hubs:

        def serve(root):
            files = {path.name: path.read_bytes() for path in root.glob("*.json")}
            for folder in filter(Path.is_dir, root.iterdir()):
                paths = (path for path in folder.rglob("*") if path.is_file())
                members = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
                files[f"{folder.name}.zip"] = zip_bytes(members)
            hubs.enter_context(published(files, tmp_path, monkeypatch))
            monkeypatch.delenv("MMAD_DATA")

        yield serve


def pad(root, *folders):
    """Files that nothing wants, so that these folders' zips are not worth fetching whole."""
    for folder in folders:
        (root / folder / "unused.png").write_bytes(random.Random(0).randbytes(200_000))


def test_after_a_download_every_task_is_ready_offline(root, publish, monkeypatch):
    make_box_root(root, {(40, 30): [(1, 1, 5, 5)]})
    pad(root, NUT, PCB)
    publish(root)

    def ready_offline(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
            return mmad("prepare", *arguments).status == 0

    assert mmad("prepare", "--limit", 5).status == 0
    assert ready_offline("--tasks", "mmad_knowledge,mmad_bbox", "--limit", 5)
    assert not ready_offline("--tasks", "mmad")
    assert mmad("prepare").status == 0
    tasks = {path.stem for path in TASK_FOLDER.glob("*.yaml")} - {"mmad_expert"}  # It needs maps.
    assert ready_offline("--tasks", ",".join(task for task in tasks if "demo" not in task))


def save_mask(path, *boxes, mode="L", colour=255, size=(20, 10)):
    image = Image.new(mode, size, "black")
    for box in boxes:
        image.paste(colour, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


@pytest.fixture
def masked(tmp_path, monkeypatch):
    """A root with a mask of each kind, and the boxes that they make."""
    root = tmp_path / "masked"
    mask_paths = {
        f"{NUT}/image/dent/0.png": "rbg_mask/dent/0_rbg_mask.png",
        f"{NUT}/image/good/0.png": None,
        f"{BOX}/test/logical/0.png": "ground_truth/logical/0.png",
        f"{PCB}/test/bad/0.png": "ground_truth/bad/0.png",
    }
    for key in mask_paths:
        save_mask(root / key)
    entries = {key: {"conversation": [QUESTION], "mask_path": x} for key, x in mask_paths.items()}
    (root / pins.QUESTIONS).write_text(json.dumps(entries))
    # A dark colour; a folder of masks that touch by a corner; and two parts, one at the edge.
    save_mask(root / NUT / "rbg_mask/dent/0_rbg_mask.png", (2, 3, 6, 5), mode="RGBA", colour="#001")
    save_mask(root / BOX / "ground_truth/logical/0/a.png", (0, 0, 2, 2))
    save_mask(root / BOX / "ground_truth/logical/0/b.png", (2, 2, 5, 4))
    save_mask(root / PCB / "ground_truth/bad/0.png", (1, 1, 2, 2), (18, 7, 20, 10), colour=1)
    monkeypatch.setenv("MMAD_DATA", str(root))
    return root


BOXES = {
    f"{NUT}/image/dent/0.png": [[2, 3, 6, 5]],
    f"{BOX}/test/logical/0.png": [[0, 0, 5, 4]],
    f"{PCB}/test/bad/0.png": [[1, 1, 2, 2], [18, 7, 20, 10]],
}


def rebuild(path):
    outcome = mmad("prepare", "--boxes-from-masks", "-o", path)
    manifest = json.loads(path.read_text()) if outcome.status == 0 else {}
    return {key: entry["gt_boxes"] for key, entry in manifest.items()}, outcome.err


def test_masks_make_a_manifest_that_the_box_tasks_read(masked):
    assert rebuild(masked / pins.BOXES) == (BOXES, "")
    assert mmad("prepare", "--tasks", "mmad_bbox_0shot").out.endswith("ready, 3 images\n")


def test_masks_are_fetched_from_the_hub(masked, publish, tmp_path):
    pad(masked, PCB)
    save_noise(masked / BOX / "test/logical/0.png", (20, 10))
    publish(masked)
    assert rebuild(tmp_path / "boxes.json")[0] == BOXES


def test_a_missing_mask_is_replaced_by_mvtecs_own_or_left_out(masked, tmp_path):
    shutil.rmtree(masked / NUT / "rbg_mask")
    shutil.rmtree(masked / BOX)
    save_mask(masked / PCB / "ground_truth/bad/0.png")
    assert "Every mask is empty" in rebuild(tmp_path / "boxes.json")[1]
    save_mask(masked / "MVTec-AD/nut/ground_truth/dent/0_mask.png", (4, 4, 8, 8))
    boxes, notices = rebuild(tmp_path / "boxes.json")
    assert boxes == {f"{NUT}/image/dent/0.png": [[4, 4, 8, 8]]}
    assert all(part in notices for part in ("MVTec AD's own", "no mask: 1", "mask is empty"))


def test_no_mask_at_all_or_one_of_another_size_is_an_error(masked, tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_SOURCES", "VisA")
    save_mask(mask := masked / PCB / "ground_truth/bad/0.png", size=(5, 5))
    assert "Resize the mask" in rebuild(tmp_path / "boxes.json")[1]
    mask.unlink()
    assert f"such as {PCB}/ground_truth/bad/0.png" in rebuild(tmp_path / "boxes.json")[1]
    assert not (tmp_path / "boxes.json").exists()


def test_the_manifest_replaces_no_file(masked):
    before = (masked / pins.QUESTIONS).read_bytes()
    assert "never overwritten" in rebuild(masked / pins.QUESTIONS)[1]
    assert (masked / pins.QUESTIONS).read_bytes() == before


def test_the_real_bottle_masks_give_the_official_boxes(real_data, tmp_path, monkeypatch):
    sample = real_data / "mmad_sample"
    official = json.loads((sample / pins.BOXES).read_text())
    bottles = {key: entry for key, entry in official.items() if key.startswith("DS-MVTec/bottle/")}
    for folder in "DS-MVTec", "MVTec-AD":
        (tmp_path / folder).symlink_to(sample / folder)
    entries = {  # The sample's own question file lists only two of the three.
        key: entry | {"conversation": [], "mask_path": entry["mask_path"].split("/", 2)[2]}
        for key, entry in bottles.items()
    }
    (tmp_path / pins.QUESTIONS).write_text(json.dumps(entries))
    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    assert len(rebuild(tmp_path / pins.BOXES)[0]) == 3
    for key, entry in json.loads((tmp_path / pins.BOXES).read_text()).items():
        assert entry | {"mask_files": bottles[key]["mask_files"]} == bottles[key]
