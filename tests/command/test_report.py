import base64
import io
import random
from dataclasses import replace

import lxml.html
import pytest
from made_runs import (
    box_run,
    official_answers,
    question_run,
    response,
    run_info,
    with_images,
    write_answers,
    wrong_letter,
)
from PIL import Image

from mmad_tasks.command.compare import compare
from mmad_tasks.command.report import offline, write_report
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.request import Response
from mmad_tasks.core.settings import read_settings
from mmad_tasks.dataset import pins
from mmad_tasks.errors import MMADError, log
from mmad_tasks.evaluation.plan import Plan
from mmad_tasks.kinds import kind_of
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_reading import run_at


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
    found = page.xpath(f"//section[starts-with(h3, '{title}')]//table")[n]
    rows = ([text(cell) for cell in row if text(cell)] for row in found.findall("tr")[1:])
    return {name: cells for name, *cells in rows}


def generated_run(protocol, reply):
    items = Plan(protocol, read_settings()).items
    info, score = run_info("generated", protocol, box_format="pixels"), kind_of(protocol).score
    return Run(info, [score(item, response(reply(item)), info) for item in items])


def pictures(page, card):
    """The card's pictures by their captions."""
    found = {}
    for figure in card.xpath(".//figure[.//use]"):
        (uri,) = page.xpath(
            "//symbol[@id=$id]/image/@href", id=figure.find(".//use").get("href")[1:]
        )
        found[text(figure)] = Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1])))
    return found


def first_pictures(page):
    return pictures(page, page.find_class("card")[0])


def test_each_run_has_its_headline_interval_and_signature(report):
    runs = [question_run(), question_run(skill=0.3, seed=1), box_run()]
    for run, card, decimals in zip(runs, report(*runs).find_class("headline"), "224", strict=True):
        figures = [next(iter(run.metrics.values())), *run.ci95]
        assert all(f"{figure:.{decimals}f}" in text(card) for figure in figures)
        assert run.info.signature in text(card)


def test_the_headline_flags_failed_cut_off_and_unanswered_replies(report, small_benchmark):
    def respond(q):
        odd = [Response(failure="failed"), Response(reply="So the", cut_off=True), response("asdf")]
        return odd[q.number] if q.number < 3 else response(q.answer)

    run = question_run()
    run = Run(run.info, [run.kind.score(q, respond(q), run.info) for q in run.records])
    troubled, clean = map(text, report(run, question_run()).find_class("headline"))
    for flag in "24 of 120 requests failed", "24 of 120 replies were cut", "48 of 120 replies gave":
        assert flag in troubled
    assert "No rank" in troubled and "unfinished" in troubled
    assert "of 120" not in clean


def test_every_category_has_its_scores_and_counts_the_weakest_first(report):
    def reply(q):
        fails = q.image.startswith("VisA/part1") and q.subtask == "defect_localization"
        return wrong_letter(q) if fails else q.answer

    page = report(question_run(108, reply=reply))
    sources, categories = table(page, "By source"), table(page, "By category")
    assert (sources["VisA"][2], sources["All"][-1]) == ("88.89 2/18", "99.60 2/540")
    assert len(categories) == 36
    assert next(iter(categories)) == "VisA/part1"
    assert categories["VisA/part1"][2::5] == ["0.00 2/2", "85.71 2/15"]


def test_two_runs_get_the_comparison_that_the_command_prints(report):
    a, b = question_run(60), question_run(48, luck=1, seed=1)
    page, result = report(a, b, box_run()), compare(a, b).overall
    (pair,) = page.find_class("pair")
    low, high = result.ci95
    figures = f"{result.difference:+.2f} {low:+.2f} to {high:+.2f} {result.p_value:.4f}"
    assert figures in " ".join(map(text, pair.iter("td")))
    differing = sum(x.correct != y.correct for x, y in zip(a.records, b.records, strict=False))
    assert f"{differing} disagreements" in text(pair)
    assert "60 that only run 1 has" in text(pair) and "seed 0 → 1" in text(pair)
    cards = page.find_class("two")
    assert len(cards) == differing
    assert all([len(c.find_class(x)) for x in ("reply", "chosen")] == [2, 1] for c in cards)
    apart = replace(a, records=a.records[:5]), replace(a, records=a.records[5:])
    assert "no questions in common" in text(report(*apart))


def test_overkill_says_how_many_replies_had_no_answer(report):
    page = report(question_run(reply=lambda q: "I cannot help with that."))
    assert "no answer: 8 on normal images, which count as overkill, and 16" in text(page)
    assert "Called" not in text(page.get_element_by_id("cards"))


def test_a_model_that_always_sees_a_defect_is_plotted_at_full_overkill(report):
    page = report(question_run(seed="stored", reply=lambda q: "A"))
    assert table(page, "Overkill against miss")["Average"][-2:] == ["100.00", "0.00"]
    assert page.find_class("mean")[0].get("transform") == "translate(100.00 100.00)"
    letters = table(page, "Letter bias")
    assert (letters["A"], letters["D"]) == (["100.0", "33.3", "+66.7"], ["0.0", "20.0", "-20.0"])


def test_replies_are_counted_by_the_rule_that_read_them(report):
    page = report(question_run(reply=lambda q: q.answer if q.number else ""))
    assert table(page, "How replies were read") == {
        "An option's letter letter": ["96", "80.0", "100.0"],
        "No answer: empty empty": ["24", "20.0", "0.0"],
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
    page = report(run_at(write_answers(answers, tmp_path)))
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
        page = report(run := question_run(protocol=protocol))
        rows = table(page, "Among published results")
        averages = [float(cells[0]) for cells in rows.values()]
        assert averages == sorted(averages, reverse=True)
        for start, value in [(model, figure), ("Human (expert)", "86.65")]:
            assert [cells[0] for name, cells in rows.items() if name.startswith(start)] == [value]
        models = [name for name in rows if not name.startswith("Human")]
        assert rows["Model-7B mmad"][0] == f"{run.metrics['accuracy']:.2f}"
        rank = f"Rank {models.index('Model-7B mmad') + 1} of {len(models)} "
        assert rank in text(page.find_class("headline")[0])

    def test_the_hubs_earlier_annotation_file_is_ranked_too(self, report):
        assert report(question_run(data_sha256=pins.EARLIER_QUESTIONS.sha256)).find_class("rank")

    def test_a_full_box_run_is_ranked(self, report):
        rows = table(report(box_run()), "Among published results")
        assert ["0.1047", "0.2839"] in rows.values()

    @pytest.mark.parametrize(
        ("make", "changes", "reason"),
        [
            (question_run, {"images": 20}, "100 of the 120"),
            (question_run, {"data_sha256": "0" * 64}, "not an official"),
            (question_run, {"protocol": Protocol(shots=0), "data_sha256": "0"}, "not an official"),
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
        assert reason in text(page.find_class("headline")[0])

    def test_an_official_file_is_ranked_only_if_its_name_gives_the_shots(self, report, tmp_path):
        answers = official_answers(question_run())
        named = report(run_at(write_answers(answers, tmp_path)))
        assert "defaults are assumed" in text(named)
        unnamed = report(run_at(write_answers(answers, tmp_path, "mine.json")))
        assert not unnamed.find_class("ranking")


def test_demo_and_probe_are_never_mmad_scores(report):
    demo = generated_run(Protocol(dataset="demo"), wrong_letter)
    probe = generated_run(Protocol(asks="boxes", dataset="probe"), lambda query: "No idea.")
    page = report(demo, probe)
    assert text(page.find(".//h1")) == "Demo report"
    assert all("not an MMAD score" in text(card) for card in page.find_class("headline"))
    assert len(first_pictures(page)) == 2
    assert "non-commercial" not in text(page)
    assert "None of the formats fits" in text(report(probe))


def test_a_probe_does_not_change_another_runs_name(report):
    run = box_run(2)
    probe = box_run(2, task="probe", protocol=Protocol(asks="boxes", dataset="probe"))
    alone, both = (page.xpath("//article/h2") for page in (report(run), report(run, probe)))
    assert text(both[0]).endswith(text(alone[0])) and text(both[1]).endswith(" probe")


def test_a_perfect_run_and_one_without_any_answer_get_a_page(report):
    assert "0 of the 0 failures" in text(report(question_run(skill=1), box_run(slip=0)))
    silent = report(question_run(images=1, reply=lambda q: None), box_run(reply=lambda q: None))
    assert "nan" not in lxml.html.tostring(silent.find("body")).decode().lower()


def test_a_page_that_cannot_hold_every_failure_has_some_of_each_cell(report, monkeypatch):
    def reply(q):
        common = q.image.startswith("VisA") and q.subtask == "defect_analysis"
        return wrong_letter(q) if common or int(q.image[-9:-4]) < 12 else q.answer

    monkeypatch.setattr(offline, "_MOST_CARDS", 80)
    run = question_run(images=1200, reply=reply)
    page = report(run)
    assert f"80 of the {sum(not record.correct for record in run.records)} failures" in text(page)
    titles = ((text(c.find(".//code")), text(c.find(".//h4"))) for c in page.find_class("card"))
    assert len({(key.split("/")[0], title.split("·")[0]) for key, title in titles}) == 4 * 7


def test_a_card_has_the_whole_reply_its_reasoning_and_its_rule(report):
    run = question_run(1)
    reply = f"{'Let me see. ' * 900}The answer is C. {'That is all. ' * 900}"
    question = next(q for q in run.records if q.number and q.answer != "C")
    record = run.kind.score(question, Response(reply=reply, reasoning="Hidden thought"), run.info)
    (card,) = report(Run(run.info, [record])).find_class("card")
    assert card.find_class("reply")[0].text.strip() == reply.strip()
    assert "Hidden thought" in text(card) and "stated: A stated final answer" in text(card)


def test_a_circular_question_is_one_card_with_all_its_orders(report):
    def reply(q):
        return wrong_letter(q) if (q.number, q.rotation) == (1, 2) else q.answer

    page = report(question_run(1, reply=reply, protocol=Protocol(circular=True)))
    (card,) = page.find_class("card")
    assert len(card.find_class("reply")) == 4
    assert card.xpath(".//details[@open]/summary/text()") == ["Order 3 of 4: wrong"]


def test_a_card_has_every_image_that_the_model_saw(report, tmp_path):
    run = question_run(1, skill=0, protocol=Protocol(shots=2, expert="boxes"))
    run = Run(run.info, [replace(r, references=("a.jpg", "b.jpg")) for r in run.records])
    run = with_images(run, tmp_path / "root", Image.new("RGB", (64, 64), "white"))
    assert "Expert's marks (image not available)" in text(report(run))

    (path := tmp_path / "maps" / run.records[0].image).parent.mkdir(parents=True)
    Image.radial_gradient("L").point(lambda x: 255 - x).save(path)
    run.info.settings["MMAD_EXPERT_MAPS"] = str(tmp_path / "maps")
    shown = first_pictures(report(run))
    assert list(shown) == ["Query", "Reference 1", "Reference 2", "Expert's marks"]
    assert [x.getextrema()[1][0] < 150 for x in shown.values()] == [False, False, False, True]

    first_only = Protocol(shots=2, prompt="{{ references[0] }}{{ query }}{{ question }}")
    page = report(Run(replace(run.info, protocol=first_only), run.records))
    assert list(first_pictures(page)) == ["Query", "Reference 1"]

    blind = report(Run(replace(run.info, protocol=Protocol(shots=0, blind=True)), run.records))
    assert not blind.xpath("//figure | //image") and "The model saw no image." in text(blind)


def test_a_box_outside_the_image_is_named_with_the_size_sent(report):
    page = report(
        box_run(1, reply=lambda q: "[[600, 600, 700, 700], [1, 1, 9, 900], [1, 1, 9, 9]]")
    )
    said = text(page.find_class("card")[0])
    assert "cannot be drawn: 1." in said and "past its edge: 1." in said and "504×504" in said
    assert "504×504" not in text(report(box_run(1, reply=lambda q: "[[1, 1, 9, 9]]")))


def test_mmads_licence_is_not_put_on_a_users_own_images(report, tmp_path):
    run = question_run(1, skill=0)
    records = [replace(r, image="Acme/bolt/good/1.jpg", references=()) for r in run.records]
    page = report(with_images(Run(run.info, records), tmp_path, Image.new("RGB", (8, 8))))
    assert first_pictures(page) and "licence" not in text(page)


def test_without_images_boxes_are_drawn_on_a_blank_frame_and_a_notice_says_why(report, notices):
    run = box_run(1, reply=lambda q: "[[10, 20, 30, 9000]]", settings={"MMAD_DATA": "no/folder"})
    page = report(run)
    assert "2 images could not be read" in text(page)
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
    assert {(x.size, len(x.getexif())) for x in first_pictures(page).values()} == {((60, 40), 0)}
    assert "non-commercial" in text(page)

    with_images(run, tmp_path / "set", Image.new("L", (30, 30)))
    (tmp_path / "set" / run.records[0].references[0]).write_text("not an image")
    monkeypatch.setenv("MMAD_DATA", str(tmp_path / "set"))
    page = report(run)
    assert [picture.size for picture in first_pictures(page).values()] == [(30, 30)]
    assert "is damaged" in notices[-1]


def test_huge_replies_and_noisy_images_fill_the_page_but_not_beyond_its_limit(
    report, tmp_path, monkeypatch
):
    assert offline._PAGE_BYTES < 14_900_000
    monkeypatch.setattr(offline, "_PAGE_BYTES", limit := 1_500_000)
    noise = Image.frombytes("RGB", (400, 400), random.Random(0).randbytes(3 * 400 * 400))
    asked, boxed = question_run(images=24, skill=0), box_run(images=24)
    questions = [replace(r, reply="<&>é" * 10**r.number * 10) for r in asked.records]
    boxes = [replace(r, iou=0, boxes=r.boxes * 5000) for r in boxed.records]
    runs = [Run(asked.info, questions), Run(boxed.info, boxes)]
    page = report(*(with_images(run, tmp_path / "root", noise) for run in runs))
    assert limit / 2 < (tmp_path / "report.html").stat().st_size <= limit + 1000
    assert all(len(pictures(page, card)) == 2 for card in page.find_class("card"))
    monkeypatch.setattr(offline, "_PAGE_BYTES", 1000)
    with pytest.raises(MMADError, match="mmad view"):
        report(*runs)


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
