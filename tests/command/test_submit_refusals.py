import pytest
from made_runs import box_run, question_run, write_records

from mmad_tasks.command.submit import bundle, write_bundle
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.errors import MMADError
from mmad_tasks.runs.run import Run
from mmad_tasks.runs.run_reading import run_at

CIRCULAR = question_run(1, protocol=Protocol(circular=True))


def submit(run, folder, source=None):
    write_bundle(run, folder, "none", None, None, source or folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (question_run(1, protocol=Protocol(dataset="demo")), "generated images"),
        (box_run(1, protocol=Protocol(asks="boxes", dataset="probe")), "generated images"),
        (Run(CIRCULAR.info, CIRCULAR.records[:1]), "no whole question"),
    ],
)
def test_a_run_without_an_mmad_score_is_refused(tmp_path, run, message):
    with pytest.raises(MMADError, match=message):
        submit(run, tmp_path / "bundle")
    assert contents(tmp_path) == {}


def test_the_same_command_can_be_repeated_but_no_input_or_edit_is_lost(tmp_path):
    run = question_run()
    source = write_records(run, tmp_path)
    submit(run, tmp_path, source)
    files = contents(tmp_path)
    submit(run, tmp_path, source)

    answers = tmp_path / "answers_1_shot_Model-7B.json"
    with pytest.raises(MMADError, match="is the run itself"):
        submit(run_at(answers), tmp_path, answers)
    files["request.md"] += b"My declarations."
    (tmp_path / "request.md").write_bytes(files["request.md"])
    with pytest.raises(MMADError, match=r"request\.md .* was edited"):
        submit(run, tmp_path)
    assert contents(tmp_path) == files


def test_a_file_of_another_bundle_is_not_mixed_in(tmp_path):
    (tmp_path / "answers_0_shot_Other.json").write_text("[]")
    with pytest.raises(MMADError, match="another bundle"):
        submit(question_run(), tmp_path)
    assert contents(tmp_path) == {"answers_0_shot_Other.json": b"[]"}


def test_a_failed_write_leaves_no_file(tmp_path, monkeypatch):
    write_whole = bundle.write_whole

    def failing_at_the_csv(path, text):
        write_whole(tmp_path / "row.md" / "x" if path.suffix == ".csv" else path, text)

    monkeypatch.setattr(bundle, "write_whole", failing_at_the_csv)
    with pytest.raises(MMADError, match="Cannot write"):
        submit(question_run(), tmp_path)
    assert contents(tmp_path) == {}
