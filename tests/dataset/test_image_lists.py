"""Choosing images with a list, for a run and for a stored run."""

import json
import os
import re
import subprocess

import pytest
from command_line import mmad, mmad_json
from hypothesis import given
from hypothesis import strategies as st
from made_roots import made_entries, make_box_root, make_root
from made_runs import box_run, question_run, write_records

from mmad_tasks.core.identity import Model
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset.image_lists import ImageList
from mmad_tasks.errors import MMADError
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.evaluation.task_files import protocol_of
from mmad_tasks.runs.run import Run

PCB, NUT = "VisA/pcb1/test/bad/001.JPG", "DS-MVTec/nut/image/bent/écrou [2], b.png"
KEYS = [PCB, NUT, "VisA/pcb2/test/good/001.JPG", "VisA/candle/test/bad/001.JPG"]


@pytest.fixture
def listing(tmp_path):
    def write(*lines, name="list.txt", **options):
        (tmp_path / name).write_text("\n".join(lines) + "\n", **{"encoding": "utf-8"} | options)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        (f"/data/VisA/MMAD/{PCB}", [PCB]),
        (r'"C:\Users\me\MMAD\VisA\pcb1\test\bad\001.JPG"', [PCB]),
        ("./visa//pcb1/test/bad/001.jpg \xa0", [PCB]),
        (f"\u202a{PCB}", [PCB]),
        (f"{PCB};;", [PCB]),
        (f'7,"{PCB}",{KEYS[2]},*', [PCB, KEYS[2]]),
        (f'["{PCB}", "{KEYS[2]}", "{KEYS[3]}"]', [PCB, *KEYS[2:]]),
        (f"['{PCB}']", [PCB]),
        (f"/data/{PCB} /data/{KEYS[2]}", [PCB, KEYS[2]]),
        (f"VisA/candle/*, {PCB}", [PCB, KEYS[3]]),
        (f"VisA/pcb*,{PCB},masks/001.png", [PCB]),
        ("VisA/pcb[1]/*", [PCB]),
        (f'"{NUT}"', [NUT]),
        ("MVTec-AD/nut/test/bent/e\u0301crou [2], b.png", [NUT]),
        (f"{PCB} 1  # Bent.", [PCB]),
        ("/data/VisA/pcb1/", [PCB]),
        ("VisA/pcb", []),
        ("/", []),
        ("D:/VisA copy/GoodsAD/001.JPG", []),
        ("VisA/pcb*/*", [PCB, KEYS[2]]),
        (r"D:\MMAD\VisA\pcb*\*", [PCB, KEYS[2]]),
        ("*/good/*", [KEYS[2]]),
        ("/data/VisA/pbc1/*", []),
        (f"My{PCB}", []),
        ("001.JPG", []),
        (f"{PCB},VisA/pcb1/train/good/0001.JPG,VisA/pcb1/ground_truth/bad/001.png,N/A", [PCB]),
        (f"{PCB},VisA/pcb2/test/good/001.png", []),
        (f"VisA/pbc2/test/good/001.JPG {PCB}", []),
        (f"VisA/pbc*/*;{PCB}", []),
        ("['VisA/pcb', 'VisA/candle']", []),
        (f"VisA/pcb2/test/good/001,{PCB}", []),
        (f"/data/maskrcnn/VisA/pcb2/test/good/002.JPG,{PCB}", []),
        (f"{PCB},VisA/pcb1/train/OK/1.png,VisA/pcb1/gt/1.png,It is\\n**A**", [PCB]),
        (f"[['{PCB}', 1], ['{KEYS[2]}', 0]]", []),
    ],
)
def test_what_a_line_means(line, keys, listing):
    images = ImageList(listing("# Trained on:", "", line), KEYS)
    assert (images.matched, list(images.unmatched)) == (set(keys), [] if keys else [3])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_list_as_windows_saves_it(encoding, newline, listing):
    path = listing(PCB, ",,", NUT, encoding=encoding, newline=newline)
    assert ImageList(path, KEYS).matched == {PCB, NUT}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_as_json_saves_it(indent, listing):
    images = ImageList(listing(json.dumps([*KEYS * 100, "VisA/x.png"], indent=indent)), KEYS)
    assert (images.matched, images.unmatched) == (set(KEYS), {401: "VisA/x.png"})


@pytest.mark.parametrize("content", [{"train": KEYS[:2], "test": KEYS[2:]}, [{"image": PCB}]])
def test_other_json_is_refused(content, listing):
    with pytest.raises(MMADError, match="no plain list"):
        ImageList(listing(json.dumps(content)), KEYS)


@given(st.permutations(KEYS[2:]), st.sampled_from([",", ";", "\t", " ", '", "']), st.data())
def test_a_misspelt_image_never_hides_among_others(tmp_path_factory, others, separator, data):
    n = data.draw(st.integers(0, PCB.index(".") - 1))
    paths = [*others]
    paths.insert(data.draw(st.integers(0, 2)), f"{PCB[:n]}q{PCB[n + 1 :]}")
    path = tmp_path_factory.mktemp("list") / "list.txt"
    path.write_text(separator.join(paths))
    assert list(ImageList(path, KEYS).unmatched) == [1]


def plan(task="mmad"):
    return Plan(protocol_of(task), read_settings())


def images(task="mmad"):
    return {item.image for item in plan(task).items}


def test_a_run_asks_only_about_what_both_lists_leave(listing, tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data", images=80)))
    visa = [key for key in made_entries(80) if key.startswith("VisA")]
    lite, demo, whole = images("mmad_lite"), images("mmad_demo"), plan().items
    monkeypatch.setenv("MMAD_ONLY", str(listing("VisA/*", name="only")))
    monkeypatch.setenv("MMAD_EXCLUDE", str(listing(*visa[:5], "GoodsAD/*")))
    assert images() == set(visa[5:])
    assert all(item in whole for item in plan().items)
    assert (images("mmad_lite"), images("mmad_demo")) == (lite & set(visa[5:]), demo)

    def split():
        return re.search(
            r"\|split:(.*?)\|", plan().describe(task="t", model=Model(name="m")).signature
        )[1]

    first = split()
    listing(*(key.replace("/", "\\") for key in visa[4::-1]))
    assert split() == first
    listing(*visa[1:6])
    assert split() != first


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["VisA/*", "VisA/pbc/*"], r"lacks \(line 2: 'VisA/pbc/\*'\)"),
        ([], "lists no image"),
        (["*"], "has nothing"),
    ],
)
def test_a_bad_list_stops_a_run(lines, message, listing, tmp_path, monkeypatch):
    monkeypatch.setenv("MMAD_DATA", str(make_root(tmp_path / "data")))
    monkeypatch.setenv("MMAD_EXCLUDE", str(listing(*lines)))
    with pytest.raises(MMADError, match=message):
        plan()


def test_a_list_with_normal_images_also_serves_the_box_task(listing, tmp_path, monkeypatch):
    root = make_box_root(make_root(tmp_path), {(40, 30): [[1, 1, 9, 9]], (50, 30): [[1, 1, 9, 9]]})
    monkeypatch.setenv("MMAD_DATA", str(root))
    monkeypatch.setenv("MMAD_EXCLUDE", str(listing("*/good/*", "VisA/pcb/test/bad/0.png")))
    assert images("mmad_bbox") == {"VisA/pcb/test/bad/1.png"}


@pytest.mark.parametrize("made", [question_run, box_run])
def test_a_stored_run_is_scored_without_the_excluded_images(made, listing, tmp_path):
    run = made()
    out = sorted({record.image for record in run.records})[::3]
    path, rest = write_records(run, tmp_path), [x for x in run.records if x.image not in out]
    flags = ("--exclude", listing(*out, "VisA/absent.png"))
    scores, expected = mmad_json("score", path, *flags), Run(run.info, rest).scores
    assert "|split:16@" in scores["signature"]
    assert scores == expected | {"signature": scores["signature"]}
    assert "1 line matches no image" in mmad("score", path, *flags).err
    assert mmad_json("compare", path, path, *flags)["images"] == 16
    table = mmad("table", path, "--format", "csv", *flags).out
    assert table != mmad("table", path, "--format", "csv").out
    mmad("report", path, "-o", tmp_path / "page.html", *flags)
    assert "split:16@" in (tmp_path / "page.html").read_text().replace("<wbr>", "")
    assert "No line" in mmad("score", path, "--only", listing("VisA/absent.png")).err


def test_the_bundle_repeats_the_split(listing, tmp_path):
    run, bundle = question_run(), tmp_path / "bundle"
    path, only = write_records(run, tmp_path), listing("VisA/*")
    mmad("submit", path, "-o", bundle, "--trained-on", "mmad-sources", "--only", only)
    visa = sorted({record.image for record in run.records if record.image.startswith("VisA")})
    assert f"Split: {len(visa)}@" in (bundle / "request.md").read_text()
    answers = json.loads(next(bundle.glob("answers_*.json")).read_text())
    assert {answer["image"] for answer in answers} == set(visa)

    (tmp_path / "lmms_eval").write_text('#!/bin/sh\ncat "$MMAD_ONLY"')
    (tmp_path / "lmms_eval").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert (
        subprocess.check_output(["sh", "reproduce.sh"], cwd=bundle, env=env, text=True).split()
        == visa
    )
