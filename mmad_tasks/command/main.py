"""The `mmad` command. Each subcommand imports its module when it runs, so that it starts fast."""

import argparse
import gc
import io
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmad_tasks.boxes.formats import FORMATS
from mmad_tasks.errors import MMADError, show_notices

if TYPE_CHECKING:
    from mmad_tasks.runs.run import Run

_RUN = (
    "an lmms-eval output folder, records file or samples log, an official answers file, or an "
    "official box-prediction file"
)
_JSON = "print one JSON object and nothing else"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    show_notices()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's name may not fit the encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # More only slow a busy machine down.
    gc.disable()  # Records hold no cycles, and scanning them takes a third of the reading time.
    try:
        arguments.act(arguments)
        sys.stdout.flush()
    except MMADError as error:
        from mmad_tasks.core.terminal import printable

        lines = f"mmad: error: {error}".split("\n")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As after `| head`. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        gc.enable()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mmad", description="Get MMAD's data, and score, compare, report and submit runs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, act: object, purpose: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=purpose, description=purpose)
        subparser.set_defaults(act=act)
        if name != "prepare":  # The others read runs.
            subparser.add_argument("--only", metavar="FILE", type=Path, help="just these images")
            subparser.add_argument("--exclude", metavar="FILE", type=Path, help="all but these")
        return subparser

    prepare = command("prepare", _prepare, "download and verify the data, or check MMAD_DATA")
    prepare.add_argument("--tasks", metavar="A,B", help="only what these tasks read")
    prepare.add_argument("--limit", metavar="N", type=int, help="only what --limit N reads")
    prepare.add_argument(
        "--boxes-from-masks", action="store_true", help="write a box manifest from the masks"
    )
    prepare.add_argument("-o", "--output", metavar="FILE", type=Path, help="for that manifest")

    score = command("score", _score, "read a run's replies again and print its scores")
    score.add_argument("run", metavar="RUN", type=Path, help=_RUN)
    score.add_argument("--json", action="store_true", help=_JSON)
    score.add_argument("--box-format", choices=FORMATS, help="read the boxes in another format")

    compare = command("compare", _compare, "the paired difference of two runs, B minus A")
    compare.add_argument("run_a", metavar="RUN_A", type=Path, help=_RUN)
    compare.add_argument("run_b", metavar="RUN_B", type=Path, help="likewise")
    compare.add_argument("--json", action="store_true", help=_JSON)

    table = command("table", _table, "one table of many runs")
    table.add_argument("runs", metavar="RUN", type=Path, nargs="+", help=_RUN)
    table.add_argument("--by", choices=("subtask", "source", "category"), default="subtask")
    table.add_argument("--format", choices=("text", "markdown", "csv", "latex"), default="text")
    table.add_argument("--published", action="store_true", help="add comparable published results")

    view = command("view", _view, "serve the report with every record and full-size images")
    view.add_argument("runs", metavar="RUN", type=Path, nargs="+", help=_RUN)
    view.add_argument("--port", metavar="N", type=int, default=0, help="by default, any free one")

    report = command("report", _report, "write one self-contained page about runs")
    report.add_argument("runs", metavar="RUN", type=Path, nargs="+", help=_RUN)
    report.add_argument("-o", "--output", metavar="FILE.html", type=Path, required=True)

    submit = command("submit", _submit, "write the leaderboard bundle; nothing is sent")
    submit.add_argument("run", metavar="RUN", type=Path, help=_RUN)
    submit.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    submit.add_argument(
        "--trained-on",
        choices=("none", "other-industrial", "mmad-sources"),  # Importing them would load NumPy.
        required=True,
        help="the industrial data that the model was trained on",
    )
    submit.add_argument("--name", metavar="N", help="the model's name in the table")
    submit.add_argument("--scale", metavar="S", help="the model's size, such as 7B")
    return parser


def _prepare(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command import prepare

    if arguments.boxes_from_masks != bool(arguments.output):
        raise MMADError("--boxes-from-masks and -o FILE go together.")
    if not arguments.boxes_from_masks:
        prepare.prepare(arguments.tasks, arguments.limit)
    elif arguments.tasks is None and arguments.limit is None:
        prepare.write_manifest(arguments.output)
    else:
        raise MMADError("--boxes-from-masks takes no --tasks or --limit. Use MMAD_SOURCES.")


def _score(arguments: argparse.Namespace) -> None:
    from mmad_tasks.runs.run_reading import run_at
    from mmad_tasks.runs.summary import summarize

    (run,) = _narrowed([run_at(arguments.run, arguments.box_format)], arguments)
    print(_json(run.scores) if arguments.json else summarize(run))


def _compare(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command import compare
    from mmad_tasks.runs.run_reading import run_at

    runs = _narrowed([run_at(arguments.run_a), run_at(arguments.run_b)], arguments)
    if len(runs) < 2:
        raise MMADError("One of the two runs has no image left. Change the list.")
    result = compare.compare(*runs)
    print(_json(compare.as_object(result)) if arguments.json else compare.as_text(result))


def _table(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command.many_runs import read_many
    from mmad_tasks.command.table import scores_of, tables

    runs = read_many(arguments.runs, arguments.only, arguments.exclude, scores_of)
    print(tables(runs, arguments.by, arguments.format, arguments.published))


def _view(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command.report.server import serve

    serve(_all_runs(arguments), arguments.port)


def _report(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command.report import write_report

    _keep_inputs(arguments.output, arguments.runs)
    write_report(_all_runs(arguments), arguments.output)


def _submit(arguments: argparse.Namespace) -> None:
    from mmad_tasks.command.submit import write_bundle
    from mmad_tasks.runs.run_reading import run_at

    write_bundle(
        _narrowed([run_at(arguments.run)], arguments)[0],
        arguments.output,
        trained_on=arguments.trained_on,
        name=arguments.name,
        scale=arguments.scale,
        source=arguments.run,
    )


def _all_runs(arguments: argparse.Namespace) -> list["Run"]:
    from mmad_tasks.command.many_runs import read_many, scored

    return read_many(arguments.runs, arguments.only, arguments.exclude, scored)


def _narrowed(runs: Sequence["Run"], arguments: argparse.Namespace) -> list["Run"]:
    from mmad_tasks.runs.narrowing import narrowed

    return narrowed(runs, arguments.only, arguments.exclude)


def _keep_inputs(page: Path, runs: Iterable[Path]) -> None:
    """Only an earlier page may be replaced: any other file could be a run's or the dataset's."""
    if os.path.isfile(page) and (
        page.resolve().suffix.lower() not in (".html", ".htm")
        or any(os.path.exists(run) and page.samefile(run) for run in runs)
    ):
        raise MMADError(f"-o would overwrite {page}, which is not a report. Name a new .html file.")


def _json(value: Any) -> str:
    from mmad_tasks.runs.run import as_json

    return json.dumps(as_json(value), indent=2, allow_nan=False)
