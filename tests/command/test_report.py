import base64
import io
import random
from collections import Counter
from dataclasses import replace

import lxml.html
import pytest
from made_runs import (
    box_run,
    official_answers,
    question_run,
    response,
    run_info,
    write_answers,
    wrong_letter,
)
from PIL import Image

from mmad_tasks.command.report import write_report
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.settings import read_settings
from mmad_tasks.errors import log
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_reading import read_runs


@pytest.fixture(autouse=True)
def no_hub_cache(monkeypatch, tmp_path):
    for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE"):
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", str(tmp_path / "hub"))


@pytest.fixture
def report(tmp_path):
    def write(*runs):
        write_report(list(runs), tmp_path / "report.html")
        return lxml.html.fromstring((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture
def notices(monkeypatch):
    messages = []
    monkeypatch.setattr(log, "info", lambda message, *values: messages.append(message % values))
    return messages


def text(element):
    return " ".join(element.text_content().split())


def table(page, title, n=0):
    """The cells of a section's table, by the name of their row."""
    found = page.xpath(f"//section[h3='{title}']//table")[n]
    rows = ([text(cell) for cell in row if text(cell)] for row in found.findall("tr")[1:])
    return {name: cells for name, *cells in rows}


def generated_run(protocol, reply):
    items = Plan(protocol, read_settings()).items
    info, score = run_info("generated", protocol, box_format="pixels"), kind_of(protocol).score
    return Run(info, [score(item, response(reply(item)), info) for item in items])


def with_images(run, root, image, **saving):
    content = io.BytesIO()
    image.save(content, "JPEG", **saving)
    for key in {key for record in run.records for key in (record.image, *record.references)}:
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(content.getvalue())
    return Run(replace(run.info, settings={"MMAD_DATA": str(root)}), run.records)


def pictures(element):
    uris = element.xpath(".//image/@href")
    return [Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))) for uri in uris]


def test_each_run_has_its_headline_interval_and_signature(report):
    runs = [question_run(), question_run(skill=0.3, seed=1), box_run()]
    for run, card, decimals in zip(runs, report(*runs).find_class("headline"), "224", strict=True):
        figures = [next(iter(run.metrics.values())), *run.ci95]
        assert all(f"{figure:.{decimals}f}" in text(card) for figure in figures)
        assert run.info.signature in text(card)


def test_heat_map_and_weakest_categories_show_where_the_model_fails(report):
    def reply(q):
        fails = q.image.startswith("VisA/part1") and q.subtask == "defect_localization"
        return wrong_letter(q) if fails else q.answer

    page = report(question_run(reply=reply))
    heat = table(page, "By source and subtask")
    assert heat["Defect loc."] == ["100.00", "100.00", "50.00", "100.00", "87.50"]
    assert heat["Average"][-1] == "98.21"
    assert next(iter(table(page, "Weakest categories").items())) == ("VisA/part1", ["15", "85.71"])


def test_a_model_that_always_sees_a_defect_is_plotted_at_full_overkill(report):
    page = report(question_run(seed="stored", reply=lambda q: "A"))
    assert table(page, "Overkill against miss")["Average"][-2:] == ["100.00", "0.00"]
    assert page.find_class("mean")[0].get("transform") == "translate(100.00 100.00)"
    letters = table(page, "Letter bias")
    assert (letters["A"], letters["D"]) == (["100.0", "33.3", "+66.7"], ["0.0", "20.0", "-20.0"])


def test_replies_are_counted_by_the_rule_that_read_them(report):
    page = report(question_run(reply=lambda q: q.answer if q.number else ""))
    assert table(page, "How replies were read") == {
        "A bare letter": ["96", "80.0", "100.0"],
        "No answer: empty": ["24", "20.0", "0.0"],
    }


@pytest.mark.parametrize(("circular", "chance"), [(False, "25.00"), (True, "0.39")])
def test_baselines_are_scored_on_the_runs_own_questions(report, circular, chance):
    def longest(q):
        return max(q.options, key=lambda letter: len(q.options[letter]))

    run = question_run(images=17, reply=longest, protocol=Protocol(circular=circular))
    rows = table(report(run), "Against guessing")
    assert all(model == baseline for model, baseline, _ in rows.values())
    assert rows["Defect loc."][-1] == chance


def test_a_file_without_options_gets_no_baselines(report, tmp_path):
    answers = [a | {"question": {"text": str(a)[-99:]}} for a in official_answers(question_run())]
    page = report(*read_runs(write_answers(answers, tmp_path)))
    assert "does not hold the options" in text(page)
    assert not page.find_class("baselines")


@pytest.mark.usefixtures("small_benchmark")
class TestPublishedResults:
    @pytest.mark.parametrize(
        ("protocol", "model", "figure"),
        [
            (Protocol(), "Qwen2.5-VL 7B", "72.19"),
            (Protocol(shots=0), "Qwen2.5-VL 7B", "68.82"),
            (Protocol(knowledge=True), "InternVL2 + RAG 76B", "76.18"),
        ],
    )
    def test_a_full_run_is_ranked_within_its_protocol(self, report, protocol, model, figure):
        rows = table(report(question_run(protocol=protocol)), "Among published results")
        averages = [float(cells[0]) for cells in rows.values()]
        assert averages == sorted(averages, reverse=True)
        for start, value in [(model, figure), ("Human (expert)", "86.65")]:
            assert [cells[0] for name, cells in rows.items() if name.startswith(start)] == [value]
        assert "made/Model-7B mmad" in rows

    def test_a_full_box_run_is_ranked(self, report):
        rows = table(report(box_run()), "Among published results")
        assert ["0.1047", "0.2839"] in rows.values()

    @pytest.mark.parametrize(
        ("make", "changes", "reason"),
        [
            (question_run, {"images": 20}, "100 of the 120"),
            (question_run, {"data_sha256": "0" * 64}, "not the pinned"),
            (question_run, {"protocol": Protocol(shots=0), "data_sha256": "0"}, "not the pinned"),
            (question_run, {"protocol": Protocol(shots=2)}, "2 references"),
            (question_run, {"protocol": Protocol(shots=0, blind=True)}, "no images"),
            (question_run, {"protocol": Protocol(expert="boxes")}, "detector"),
            (question_run, {"protocol": Protocol(knowledge=True, circular=True)}, "rotation"),
            (question_run, {"protocol": Protocol(dataset="demo")}, "demo"),
            (box_run, {"images": 20}, "20 of the 24"),
            (box_run, {"protocol": Protocol(asks="boxes", shots=0)}, "one similar reference"),
        ],
    )
    def test_any_other_run_is_not_ranked_and_is_told_why(self, report, make, changes, reason):
        page = report(make(**changes))
        assert not page.find_class("ranking")
        assert reason in text(page.find_class("published")[0])

    def test_an_official_file_is_ranked_only_if_its_name_gives_the_shots(self, report, tmp_path):
        answers = official_answers(question_run())
        named = report(*read_runs(write_answers(answers, tmp_path)))
        assert "defaults are assumed" in text(named)
        unnamed = report(*read_runs(write_answers(answers, tmp_path, "mine.json")))
        assert not unnamed.find_class("ranking")


def test_demo_and_probe_are_never_mmad_scores(report):
    demo = generated_run(Protocol(dataset="demo"), wrong_letter)
    probe = generated_run(Protocol(asks="boxes", dataset="probe"), lambda query: "No idea.")
    page = report(demo, probe)
    assert text(page.find(".//h1")) == "Demo report"
    assert all("not an MMAD score" in text(card) for card in page.find_class("headline"))
    assert len(pictures(page.find_class("card")[0])) == 2
    assert "non-commercial" not in text(page)
    assert "None of the formats fits" in text(report(probe))


def test_a_perfect_run_and_one_without_any_answer_get_a_page(report):
    assert "0 of 0 failures" in text(report(question_run(skill=1), box_run(slip=0)))
    silent = report(question_run(images=1, reply=lambda q: None), box_run(reply=lambda q: None))
    assert "nan" not in lxml.html.tostring(silent.find("body")).decode().lower()


def test_gallery_spreads_over_sources_and_subtasks(report):
    def reply(q):
        common = q.image.startswith("VisA") and q.subtask == "defect_analysis"
        return wrong_letter(q) if common or int(q.image[-9:-4]) < 12 else q.answer

    run = question_run(images=2400, reply=reply)
    page = report(run)
    assert f"160 of {sum(not record.correct for record in run.records)} failures" in text(page)
    cells = Counter((c.get("data-source"), c.get("data-subtask")) for c in page.find_class("card"))
    assert len(cells) == 4 * 7


def test_without_images_boxes_are_drawn_on_a_blank_frame_and_a_notice_says_why(report, notices):
    run = box_run(1, reply=lambda q: "[[10, 20, 30, 9000]]", settings={"MMAD_DATA": "no/folder"})
    page = report(run)
    assert "Images not shown: 2 of 2" in text(page)
    assert "no/folder, which does not exist" in notices[-1]
    assert page.xpath("//path[@class='box true']/@d") == ["M200 300H500V600H200Z"]
    assert page.xpath("//path[@class='box predicted']/@d") == ["M20 40H60V1008H20Z"]
    assert "non-commercial" not in text(page)
    report(question_run())
    assert "Hugging Face cache" in notices[-1]


def test_pictures_ignore_exif_and_come_from_mmad_data_first(report, tmp_path, monkeypatch, notices):
    turned = Image.Exif()
    turned[0x0112] = 6
    run = question_run(images=1, skill=0)
    run = with_images(run, tmp_path / "own", Image.new("RGB", (60, 40)), exif=turned)
    page = report(run)
    assert {(picture.size, len(picture.getexif())) for picture in pictures(page)} == {((60, 40), 0)}
    assert "non-commercial" in text(page)

    with_images(run, tmp_path / "set", Image.new("L", (30, 30)))
    (tmp_path / "set" / run.records[0].references[0]).write_text("not an image")
    monkeypatch.setenv("MMAD_DATA", str(tmp_path / "set"))
    page = report(run)
    assert [picture.size for picture in pictures(page)] == [(30, 30)] * 5
    assert "is damaged" in notices[-1]


def test_a_full_gallery_of_huge_replies_and_noisy_images_stays_under_15_mb(report, tmp_path):
    noise = Image.frombytes("RGB", (600, 600), random.Random(0).randbytes(3 * 600 * 600))
    # Every card embeds its own copy, so one image is as heavy as many, and quicker to encode.
    heavy = {"image": "a.jpg", "references": ("a.jpg",), "reply": f"First {'<&>' * 350_000} last"}
    asked, boxed = question_run(images=100, skill=0), box_run(images=500)
    questions = [replace(r, number=n, **heavy) for n, r in enumerate(asked.records)]
    boxes = [replace(r, iou=0, boxes=r.boxes * 5000, **heavy) for r in boxed.records]
    runs = [Run(asked.info, questions), Run(boxed.info, boxes)]
    runs = [with_images(run, tmp_path / "root", noise) for run in runs]
    page = report(*runs)
    assert len(pictures(page)) == 320
    assert (tmp_path / "report.html").stat().st_size < 15_000_000
    reply = text(page.find(".//pre"))
    assert reply.startswith("First") and reply.endswith("last")


def test_no_key_reaches_the_page(report, tmp_path, monkeypatch):
    keys = ["sk-argument-0123456789", "sk-environment-0123456789", "sk-address-0123456789"]
    monkeypatch.setenv("OPENAI_API_KEY", keys[1])
    model = Model(name=f"https://host/v1?key={keys[2]}", arguments={"api_key": keys[0]})
    echoes = (f"{start} bad key {keys[0]} or {keys[1]}" for start in ("Error:", "I saw a"))
    page = report(*(question_run(model=model, reply=lambda q, echo=echo: echo) for echo in echoes))
    assert "I saw a bad key" in text(page)
    assert "0123456789" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("/home/private/tuned-7B", None),
        ("~/private/tuned-7B/", None),
        ("../private/tuned-7B", None),
        ("C:\\private\\tuned-7B", None),
        ("private/tuned-7B", "files-0123456789abcdef"),
    ],
)
def test_no_local_path_reaches_the_page(report, tmp_path, name, revision):
    model = Model(name=name, backend="openai", revision=revision)
    failure = f"FileNotFoundError: {tmp_path}/private/weights"
    (empty_root := tmp_path / "private").mkdir()
    page = report(
        question_run(4, model=model, settings={"MMAD_DATA": str(empty_root)}, skill=0),
        box_run(4, settings={"MMAD_DATA": str(empty_root / "gone")}, reply=lambda q: failure),
    )
    assert "private" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(part in text(page) for part in ("tuned-7B", "The request failed."))
