"""The text of the pull request or issue."""

import json
import re
import textwrap
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmad_tasks.command.markdown import markdown_text
from mmad_tasks.command.submit.reproduce import reproduce_script
from mmad_tasks.command.submit.submission import Contents, Submission
from mmad_tasks.core.identity import Model
from mmad_tasks.core.request import Picture
from mmad_tasks.core.template import Context
from mmad_tasks.core.terminal import number, printable
from mmad_tasks.runs.leaderboard import TRAINED_ON, system_prompts
from mmad_tasks.runs.run import Run, RunInfo

_LOCAL_PATH = re.compile(r"(?:~\w*|\.{1,2}|[A-Za-z]:)?[/\\].*[/\\]|~")
_SERVER = re.compile(r"://[^\s\"']+")


class _Code(str):
    """A finished code block, which is the one kind of value that is not escaped."""


def request_text(submission: Submission, contents: Contents) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, _Code) else markdown_text(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"code": _code_block, "json": _json, "thousands": "{:,}".format}
    run = Run(_public(submission.run.info), submission.run.records)
    return environment.get_template(f"{run.kind.name}.md.jinja").render(
        submission=submission,
        contents=contents,
        run=run,
        info=run.info,
        standing=submission.standing,
        script=reproduce_script(run.info),
        scores={name: number(x, run.kind.decimals) for name, x in contents.scores.items()},
        trained_on=TRAINED_ON[submission.trained_on],
        prompt=_first_prompt(run) if run.info.is_live and not run.info.protocol.prompt else None,
        system_prompts=system_prompts(run.info),
        cut_off=sum(record.cut_off for record in run.records),
    )


def _public(info: RunInfo) -> RunInfo:
    """The request is posted, so it has no server's address, and of a path only the last part."""

    def public(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: public(item) for name, item in value.items()}
        if value == info.model.name:
            return info.model.short_name
        if isinstance(value, str) and _LOCAL_PATH.match(value):
            return f"/path/to/{PureWindowsPath(value).name}"
        return _SERVER.sub("://SERVER", value) if isinstance(value, str) else value

    return replace(info, model=Model(**public(vars(info.model))), settings=public(info.settings))


def _first_prompt(run: Run) -> list[object]:
    """The parts of the first request, in their order."""
    return [
        {"image": x.key, "view": "marked" if x.marks else "plain"} if isinstance(x, Picture) else x
        for x in run.kind.prompt(run.records[0], run.info, Context(knowledge="{knowledge}"))
    ]


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _code_block(text: str) -> _Code:
    """Indented, since no content can end such a block, as three backticks would end a fence."""
    lines = map(printable, text.rstrip("\n").split("\n"))
    return _Code(textwrap.indent("\n".join(lines), "    "))
