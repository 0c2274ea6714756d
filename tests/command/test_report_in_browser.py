import shutil
from dataclasses import replace

import pytest
from made_runs import box_run, question_run

from mmad_tasks.command.report import write_report
from mmad_tasks.core.identity import Model
from mmad_tasks.runs.run import Run

HOSTILE = '"></pre></script></title><script>window.ran=1</script><img src=x onerror=window.ran=1>'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open the runs' page, and fail if it makes a request or logs an error."""
    monkeypatch.setenv("MMAD_DATA", str(tmp_path))
    tab, events = browser.new_page(offline=True), []
    tab.on("request", lambda request: events.append(request.url))
    tab.on("pageerror", events.append)
    tab.on("console", lambda message: events.append(message.text))
    address = (tmp_path / "report.html").as_uri()

    def open_report(*runs):
        write_report(list(runs), tmp_path / "report.html")
        tab.goto(address)
        return tab

    yield open_report
    tab.close()
    assert events == [address]


def test_filters_choose_the_cards(visit):
    run = question_run(skill=0.5)
    tab = visit(run, box_run(slip=120))
    shown = tab.locator(".card:visible")
    assert shown.count() == 12
    tab.click("#more")
    assert shown.count() == tab.locator(".card").count() > 12

    tab.select_option("[name=source]", "VisA")
    tab.select_option("[name=subtask]", label="Object analysis")
    failed = [r for r in run.records if not r.correct and r.subtask == "object_analysis"]
    expected = sorted(record.image for record in failed if record.image.startswith("VisA"))
    assert sorted(shown.locator("code").all_inner_texts()) == expected != []
    tab.select_option("[name=run]", "2")
    assert shown.count() == 0


def test_hostile_text_stays_text(visit):
    run = question_run(reply=lambda q: f"{HOSTILE}\x00\x1b\u202e\ud800", model=Model(name=HOSTILE))
    records = [
        replace(r, image=f"{HOSTILE}/{r.image}", text=HOSTILE, options=r.options | {"A": HOSTILE})
        for r in run.records
    ]
    tab = visit(Run(replace(run.info, task=HOSTILE, version=HOSTILE), records), box_run())
    assert tab.evaluate("window.ran") is None
    assert (tab.locator("script").count(), tab.locator("img").count()) == (1, 0)
    assert tab.locator("pre").first.inner_text() == HOSTILE + r"\x00\x1b\u202e\ud800"
    assert HOSTILE in tab.title()


def test_a_narrow_screen_does_not_scroll_sideways(visit, small_benchmark):
    long = question_run(reply=lambda q: "W" * 5000, model=Model(name="W" * 300))
    tab = visit(question_run(), long, box_run(slip=120))
    tab.set_viewport_size({"width": 360, "height": 640})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    heat_map = tab.locator(".heat").first.bounding_box()
    assert heat_map["x"] + heat_map["width"] <= 360
