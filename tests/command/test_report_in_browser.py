import io
import shutil
from dataclasses import replace

import pytest
from made_runs import box_run, question_run, with_images
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from mmad_tasks.command.report import offline, write_report
from mmad_tasks.core.identity import Model
from mmad_tasks.runs.run import Run

HOSTILE = '"></pre></script></title><script>window.ran=1</script><img src=x onerror=window.ran=1>'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=["report", "view"])
def visit(request, browser, serve, tmp_path):
    """Open the runs' page. It fails if the page logs an error, or asks for anything elsewhere."""
    served = request.param == "view"
    tab, errors, requests, home = browser.new_page(offline=not served), [], [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda message: errors.append(message.text))

    def open_page(*runs):
        nowhere = {"MMAD_DATA": str(tmp_path)}
        runs = [Run(replace(x.info, settings=nowhere | x.info.settings), x.records) for x in runs]
        if not served:
            write_report(runs, tmp_path / "report.html")
        home.append(serve(*runs).url if served else (tmp_path / "report.html").as_uri())
        tab.goto(home[0])
        expect(tab.locator("#count")).to_contain_text("Showing")
        return tab

    open_page.served = served
    yield open_page
    tab.close()
    assert errors == []
    assert all(url.startswith(home[0]) for url in requests)


def test_a_cell_leads_to_its_failures_with_their_true_count(visit, monkeypatch):
    monkeypatch.setattr(offline, "_MOST_CARDS", 60)
    run = question_run(480, skill=0.5)
    failed = [r for r in run.records if not r.correct and r.subtask == "object_analysis"]
    keys = [record.image for record in failed if record.image.startswith("VisA/part1/")]
    tab = visit(run)
    tab.click("a[href='#subtask=object_analysis&run=1&category=VisA%2Fpart1']")
    expect(tab.locator("#count")).to_contain_text(f"Object analysis): {len(keys)}.")
    expect(tab.locator("#count")).to_be_in_viewport()
    shown = tab.locator(".card .image").all_inner_texts()
    if visit.served:
        assert sorted(shown) == sorted(keys)
    else:
        assert set(shown) <= set(keys) and len(shown) < len(keys)
        expect(tab.locator("#count")).to_contain_text(f"holds {len(shown)} of them")


def test_filters_and_the_open_case_live_in_the_address(visit):
    tab = visit(question_run(reply=lambda q: "asdf" if q.number == 1 else q.answer), box_run())
    count, cards = tab.locator("#count"), tab.locator("#cards .card")
    tab.select_option("[name=source]", "VisA")
    tab.select_option("[name=rule]", "no_evidence")
    tab.click("nav >> text=Boxes")
    expect(cards).to_have_count(6)
    key = cards.nth(2).locator(".image").inner_text()
    cards.nth(2).get_by_text("Enlarge").click()

    tab.reload()
    expect(tab.locator("dialog .image")).to_have_text(key)
    tab.keyboard.press("Escape")
    tab.wait_for_function("() => !location.hash.includes('open')")
    tab.goto("about:blank")
    tab.go_back()
    expect(cards).to_have_count(6)
    expect(tab.locator("[name=source]")).to_have_value("VisA")
    for _ in range(4):
        tab.go_back()
    expect(count).to_contain_text("(run 1): 24.")
    expect(tab.locator("[name=source]")).to_have_value("")
    expect(tab.locator("dialog")).to_be_hidden()


def test_pictures_enlarge_and_zoom_together_and_outlines_can_be_hidden(visit, tmp_path):
    tab = visit(with_images(box_run(2, slip=200), tmp_path, Image.new("RGB", (1008, 1008), "red")))
    tab.locator("#cards figure").first.click()
    query, reference = (tab.locator("dialog svg").nth(n) for n in (0, 1))
    assert query.bounding_box()["width"] > 500
    tab.keyboard.press("+")
    for picture in query, reference:
        expect(picture).to_have_attribute("viewBox", "252 252 504 504")
    query.drag_to(query, target_position={"x": 100, "y": 100})
    assert query.get_attribute("viewBox") == reference.get_attribute("viewBox") != "252 252 504 504"
    tab.wait_for_load_state("networkidle")
    assert Image.open(io.BytesIO(reference.screenshot())).getpixel((300, 200))[1] < 9

    expect(query.locator(".box.true")).to_be_visible()
    tab.uncheck("dialog .outlines")
    expect(query.locator(".box.true")).to_be_hidden()


def test_disagreements_show_both_replies_side_by_side(visit):
    tab = visit(
        question_run(4, skill=1), question_run(4, reply=lambda q: q.answer * q.number or "?")
    )
    tab.click(".pair >> text=disagreements")
    expect(tab.locator("#count")).to_contain_text("Disagreements")
    tab.goto(f"{tab.url}&verdict=right")
    expect(tab.locator("#count")).to_contain_text("Disagreements (runs 1 and 2): ")
    expect(tab.locator(".card").first).to_be_visible()
    left, right = (tab.locator(".card .reply").nth(n).bounding_box() for n in (0, 1))
    assert left["x"] + left["width"] < right["x"]


def test_the_focus_goes_to_the_first_card_that_is_added(visit):
    tab = visit(question_run(skill=0.7))
    tab.press("#more", "Enter")
    expect(tab.locator(".card").nth(12)).to_be_focused()
    expect(tab.locator("#more")).to_be_hidden()


def test_hostile_text_stays_text(visit):
    run = question_run(reply=lambda q: f"{HOSTILE}\x00\x1b\u202e\ud800", model=Model(name=HOSTILE))
    place = f"<img src=x onerror=window.ran=1>/<!--<script>&#\ud800/{HOSTILE}"
    records = [
        replace(r, image=f"{place}/{r.image}", text=HOSTILE, options=r.options | {"A": HOSTILE})
        for r in run.records
    ]
    tab = visit(Run(replace(run.info, task=HOSTILE, version=HOSTILE), records), box_run())
    tab.click("th >> text=<!--<script>")
    expect(tab.locator("#count")).to_contain_text(f": {sum(not r.correct for r in records)}.")
    assert tab.evaluate("window.ran") is None
    assert (tab.locator("script").count(), tab.locator("img").count()) == (1, 0)
    assert tab.locator("pre").first.inner_text() == HOSTILE + r"\x00\x1b\u202e\ud800"
    assert HOSTILE in tab.title()


@pytest.mark.parametrize("visit", ["report"], indirect=True)
def test_the_page_suits_a_phone_paper_and_a_dark_theme(visit, small_benchmark):
    long = question_run(reply=lambda q: "W" * 5000, model=Model(name="W" * 300))
    tab = visit(question_run(), long, box_run(slip=120))

    def cut_cells():
        return tab.evaluate("""[...document.querySelectorAll("td, th")].filter((cell) =>
            cell.scrollWidth > cell.clientWidth + 1
            || cell.getBoundingClientRect().right > innerWidth
        ).map((cell) => cell.textContent)""")

    def brightness():
        return Image.open(io.BytesIO(tab.screenshot())).convert("L").getpixel((1, 1))

    tab.set_viewport_size({"width": 375, "height": 640})
    assert tab.locator(".ranking").count() == 2
    assert (tab.evaluate("document.documentElement.scrollWidth"), cut_cells()) == (375, [])
    tab.emulate_media(color_scheme="dark")
    assert brightness() < 50

    # A browser shrinks a page that is wider than the paper: A4 less the margins.
    tab.set_viewport_size({"width": 688, "height": 1000})
    tab.emulate_media(media="print")
    assert (tab.evaluate("document.documentElement.scrollWidth"), cut_cells()) == (688, [])
    assert (brightness(), tab.locator("select:visible").count()) == (255, 0)
    pixels = tab.evaluate("""Math.min(...[...document.querySelectorAll("body *")]
        .filter((x) => x.checkVisibility() && !x.children.length && x.textContent.trim())
        .map((x) => parseFloat(getComputedStyle(x).fontSize) * x.currentCSSZoom
            * (x.getScreenCTM ? Math.hypot(x.getScreenCTM().a, x.getScreenCTM().b) : 1)))""")
    assert pixels * 72 / 96 >= 8
