import http.client
import io
import re
import signal
import subprocess
import sys
from dataclasses import replace

import lxml.html
import pytest
from command_line import mmad
from made_runs import question_run, with_images, write_records
from PIL import Image

from mmad_tasks.runs.run import Run


def get(port, path, host="127.0.0.1"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.putrequest("GET", path, skip_host=True)
    if host:
        connection.putheader("Host", host)
    connection.endheaders()
    with connection.getresponse() as answer:
        return answer.status, answer.read()


def cards(port, path):
    return lxml.html.fragments_fromstring(get(port, path)[1].decode())


def test_every_record_is_served_once_and_filters_narrow_them(serve):
    run = question_run(40)
    port = serve(run).server_address[1]
    pages = [cards(port, f"/cards/{n}-{n + 70}?run=1") for n in (0, 70, 140)]
    ids = [card.get("data-case") for page in pages for card in page]
    assert len(ids) == len(set(ids)) == 200
    wrong = [r.image for r in run.records if not r.correct and r.image.startswith("VisA")]
    listed = cards(port, "/cards/0-999?verdict=wrong&source=VisA")
    assert sorted(card.find(".//code").text for card in listed) == sorted(wrong)
    assert [card.get("data-case") for card in cards(port, f"/cards/0-1?open={ids[7]}")] == [ids[7]]


def test_only_the_runs_images_are_served_and_at_full_size(serve, tmp_path):
    root = tmp_path / "root"
    run = with_images(question_run(1, skill=0), root, Image.new("RGB", (1500, 900)))
    for path in tmp_path / "outside.png", root / "other.png":
        Image.new("RGB", (8, 8)).save(path)
    named = ("../outside.png", str(tmp_path / "outside.png"), *run.records[0].references)
    run = Run(run.info, [replace(record, references=named) for record in run.records])
    port = serve(run).server_address[1]

    query, _ = cards(port, "/cards/0-1")[0].xpath(".//image/@href")
    assert Image.open(io.BytesIO(get(port, f"/{query}/full")[1])).size == (1500, 900)
    assert Image.open(io.BytesIO(get(port, f"/{query}")[1])).width < 1000
    for name in "other.png", "../outside.png", "..%2Foutside.png", run.records[0].image, "0" * 16:
        assert get(port, f"/{name}")[0] == get(port, f"/pictures/{name}")[0] == 404
    (root / run.records[0].image).unlink()
    assert get(port, f"/{query}")[0] == 404


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("127.0.0.1:1234", "localhost:8", "LOCALHOST", "[::1]:80")),
        *((host, 403) for host in ("example.test", "localhost.example.test", "127x0x0x1", None)),
    ],
)
def test_only_a_loopback_host_is_answered(serve, host, status):
    address, port = serve(question_run(1)).server_address
    assert address == "127.0.0.1"
    assert [get(port, path, host)[0] for path in ("/", "/cards/0-1")] == [status] * 2


def test_a_port_that_cannot_be_had_gives_a_message(serve, tmp_path):
    records = write_records(run := question_run(1), tmp_path)
    for port in serve(run).server_address[1], 99999:
        outcome = mmad("view", records, "--port", port)
        assert outcome.status == 1 and "--port" in outcome.err


def test_the_command_prints_its_address_and_ends_quietly(tmp_path):
    write_records(question_run(4), tmp_path)
    (tmp_path / "list").write_text("VisA/*")
    program = "import sys; from mmad_tasks.command.main import main; sys.exit(main())"
    with subprocess.Popen(
        [sys.executable, "-c", program, "view", tmp_path, "--only", tmp_path / "list"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            port = int(re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline())[1])
            assert b"It covers 5 of the" in get(port, "/")[1]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, "")
