"""Our own files, and the choice among those of an output folder."""

import json
import logging
from dataclasses import replace

import pytest
from made_runs import box_run, question_run, write_lines, write_records, write_samples

from mmad_tasks.core.identity import Model
from mmad_tasks.errors import MMADError, log
from mmad_tasks.runs import run_reading
from mmad_tasks.runs.run_reading import run_at, run_files_at

RUN = question_run(12)
LATER = "2027-03-01T00:00:00+00:00"

either_file = pytest.mark.parametrize("write", [write_records, write_samples])


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    caplog.set_level(logging.INFO, log.name)
    return caplog


def rewrite(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    return write_lines(path, change(rows) or rows)


def error_of(path, **options):
    with pytest.raises(MMADError) as caught:
        run_at(path, **options)
    return str(caught.value)


@either_file
@pytest.mark.parametrize("run", [RUN, box_run(6)], ids=["questions", "boxes"])
def test_a_file_or_any_folder_above_it_gives_the_run(tmp_path, write, run):
    path = write(run, tmp_path / "deep" / "model")
    assert run_at(path) == run_at(path.parent) == run_at(tmp_path) == run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    run = question_run(2, reply=lambda _: "A\u2028\x85 is my answer")
    path = write_records(run, tmp_path)
    header, *rows = map(json.loads, path.read_text().splitlines())
    rows = [row | {"image": row["image"].replace("/", "\\")} for row in rows]
    lines = [json.dumps(row, ensure_ascii=False) for row in [header, *rows]]
    path.write_bytes("\r\n".join([*lines, "", ""]).encode(encoding))
    assert run_at(path) == run


@either_file
def test_stored_verdicts_and_versions_are_replaced(tmp_path, write):
    stale = replace(
        RUN,
        info=replace(RUN.info, readers={"matcher": 0}),
        records=[replace(record, letter="D", correct=True) for record in RUN.records],
    )
    assert run_at(write(stale, tmp_path)) == RUN


def test_another_box_format_rescales_the_replies(tmp_path):
    run = box_run(1, reply=lambda _: "[0, 0, 500, 250]")
    read = run_at(write_records(run, tmp_path), "1000")
    assert read.records[0].boxes == ((0, 0, 504, 252),)
    assert "|format:1000|" in read.info.signature
    assert "--box-format" in error_of(write_records(RUN, tmp_path), box_format="1000")


def test_a_samples_log_may_be_in_any_order(tmp_path):
    path = rewrite(write_samples(RUN, tmp_path), lambda rows: rows[::-1])
    assert run_at(path).records == RUN.records[::-1]


@pytest.mark.parametrize(
    ("other", "shown"),
    [
        (question_run(12, task="mmad_0shot"), "mmad_0shot"),
        (question_run(12, seed=1), "seed=1"),
        (question_run(12, model=Model(name="other")), "model=other"),
        (question_run(12, generation={"max_new_tokens": 9}), "max_new_tokens=9"),
        (question_run(1, limit=5), "limit=5"),
    ],
)
def test_different_runs_are_never_mixed(tmp_path, other, shown):
    files = write_records(RUN, tmp_path, "1"), write_samples(other, tmp_path, "2")
    assert list(map(run_at, run_files_at(tmp_path))) == [RUN, other]
    assert all(str(part) in error_of(tmp_path) for part in [*files, shown])


def test_the_newest_repeat_is_taken_by_its_stored_date_and_named(tmp_path, notices):
    newest = question_run(12, luck=1, date=LATER)
    path = write_samples(newest, tmp_path, "1")
    write_records(RUN, tmp_path, "2")
    write_samples(RUN, tmp_path, "2")
    assert run_at(tmp_path) == newest
    assert f"newest of 2 repeats of a run: {path}" in notices.text


def test_a_damaged_newest_repeat_does_not_give_way_to_an_older(tmp_path):
    write_records(RUN, tmp_path, "1")
    path = write_records(question_run(12, date=LATER), tmp_path, "2")
    path.write_text(path.read_text()[:-20])
    assert f"{path}, line 61: not valid JSON" in error_of(tmp_path)


def test_other_files_in_a_folder_are_passed_over(tmp_path, notices):
    path = write_records(RUN, tmp_path)
    write_samples(RUN, tmp_path)
    write_lines(tmp_path / "1_samples_mmmu.jsonl", [{"doc_id": 0, "filtered_resps": "A"}])
    path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")
    assert run_at(tmp_path) == RUN
    assert not notices.text


def test_a_results_file_stands_for_the_records_of_its_time_stamp(tmp_path):
    results = write_lines(tmp_path / "1_results.json", [{"results": {}}])
    write_records(question_run(12, luck=1, date=LATER), tmp_path, "12")
    assert "only totals" in error_of(results)
    write_records(RUN, tmp_path, "1")
    assert run_at(results) == RUN


def test_an_unfinished_run_is_named_and_never_scored(tmp_path, notices):
    saved = write_lines(tmp_path / "unfinished_mmad_0123.jsonl", [{"index": 0, "reply": "A"}])
    assert "only an unfinished run" in error_of(tmp_path)
    assert "command again" in error_of(saved)
    write_records(RUN, tmp_path)
    assert run_at(tmp_path) == RUN
    assert str(saved) in notices.text


@either_file
def test_a_file_cut_between_lines_is_scored_with_a_notice(tmp_path, write, notices):
    path = rewrite(write(RUN, tmp_path), lambda rows: rows[:-7])
    assert run_at(path).records == RUN.records[:-7]
    assert "only 53 of its run's 60" in notices.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, rows[3]], "line 62: a duplicate of line 4"),
        (lambda rows: rows + rows, "line 62: not a record"),
        (lambda rows: rows[:1], "line 1: the run has 60 records, but the file holds 0"),
        (lambda rows: [*rows, rows[3] | {"number": 9}], "but the file holds 61"),
        (lambda rows: rows[1:], "line 1: not the start of an MMAD run"),
        (lambda rows: rows[0].update(mmad_format=3), "line 1: the file has format 3"),
        (lambda rows: rows[0].update(model=None), "line 1: model"),
        (lambda rows: rows[2].update(reply=["A"]), "line 3: reply: Input should be a valid string"),
        (lambda rows: rows[2].update(answer="F"), "line 3: the right answer"),
        (
            lambda rows: rows[2].update(question_type="Other"),
            "line 3: the question type 'Other' is not",
        ),
        (lambda rows: rows[2].__delitem__("reply"), "line 3: reply is missing"),
        (lambda rows: rows[2].__delitem__("image"), "line 3: image: Field required"),
    ],
)
def test_a_bad_records_file_is_refused_with_line_and_cause(tmp_path, change, message):
    path = rewrite(write_records(RUN, tmp_path), change)
    assert str(path) in error_of(path)
    assert message in error_of(path)


@pytest.mark.parametrize(
    ("line", "change"),
    [
        (1, {"box_format": "auto"}),
        (2, {"sent_size": [0, 9]}),
        (2, {"true_boxes": [[float("inf")] * 4]}),
    ],
)
def test_a_bad_box_file_is_refused(tmp_path, line, change):
    path = rewrite(write_records(box_run(2), tmp_path), lambda rows: rows[line - 1].update(change))
    assert str(path) in error_of(path) and f"line {line}" in error_of(path)


def test_a_samples_log_without_its_first_line_says_so(tmp_path):
    assert "mmad_run" in error_of(rewrite(write_samples(RUN, tmp_path), lambda rows: rows[1:]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "is empty"),
        (b"a,b\n1,2\n", "line 1: not valid JSON"),
        (b"\x89PNG\r\n", "line 1: not UTF-8"),
        (b'[{"image_path": "a.png", "pred_boxes": []}]', "one object a line"),
        (b"7", "line 1: not the start"),
        (b'{\n "VisA/a.png": {"conversation": []}\n}', "line 1: not the start"),
    ],
)
def test_a_file_of_another_kind_is_refused(tmp_path, content, cause):
    (path := tmp_path / "file").write_bytes(content)
    assert str(path) in error_of(path)
    assert cause in error_of(path)


def test_nothing_to_read_or_too_much(tmp_path, monkeypatch):
    assert "no finished run" in error_of(tmp_path)
    assert "No such file" in error_of(tmp_path / "absent")
    monkeypatch.setattr(run_reading, "MAX_RUN_BYTES", 1000)
    assert "over the limit" in error_of(write_records(RUN, tmp_path))
