"""The text of the pull request or issue."""

import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmad_tasks.benchmark import summary
from mmad_tasks.runs.leaderboard import TRAINED_ON, system_prompts
from mmad_tasks.boxes.families import family_of
from mmad_tasks.questions.wording import Picture, Prompt, box_prompt, question_prompt
from mmad_tasks.core.run import Run
from mmad_tasks.core.terminal import number, printable
from mmad_tasks.command.submit.listings import markdown_text
from mmad_tasks.command.submit.submission import Submission


class _Code(str):
    """A finished code block, which is the one kind of value that is not escaped."""


def request_text(submission: Submission, row: str, script: str, attachments: Iterable[str]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, _Code) else markdown_text(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code_block, "json": _json, "thousands": "{:,}".format}
    run = submission.run
    reasons = () if submission.asks_boxes else (r.rule for r in run.records if r.letter is None)
    return environment.get_template("request.md.jinja").render(
        submission=submission,
        info=run.info,
        row=row,
        script=script,
        attachments=list(attachments),
        scores=_scores(submission),
        trained_on=TRAINED_ON[submission.trained_on],
        prompt=_first_prompt(run) if run.info.model.backend else None,
        system_prompts=system_prompts(run.info),
        unanswered=Counter(reasons),
        failed=summary.failures(run).total(),
        cut_off=sum(record.cut_off for record in run.records),
    )


def _scores(submission: Submission) -> dict[str, str]:
    if submission.asks_boxes:
        return {name: number(value, 4) for name, value in submission.scores.items()}
    names = summary.SHORT_NAMES | {"accuracy": "Average"}
    return {
        name: number(submission.scores[metric])
        for metric, name in names.items()
        if not math.isnan(submission.scores[metric])
    }


def _first_prompt(run: Run) -> list[object]:
    """The parts of the first request, in their order."""
    info, first = run.info, run.records[0]
    parts: Prompt
    if info.protocol.asks == "boxes":
        # Only API models get a sentence on the format, and they have no checkpoint revision.
        family = None if info.model.revision else family_of(info.model.name)
        parts = box_prompt(first, family and family.speaking(info.box_format or ""))
    else:
        parts = question_prompt(first, info.protocol, "{knowledge}", info.interleaved)
    return [{"image": x.key, "view": x.view} if isinstance(x, Picture) else x for x in parts]


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _code_block(text: str) -> _Code:
    """Indented, since no content can end such a block, as three backticks would end a fence."""
    lines = map(printable, text.rstrip("\n").split("\n"))
    return _Code(textwrap.indent("\n".join(lines), "    "))
