"""A table as text, Markdown, CSV or LaTeX. Each keeps a name from being read as markup."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from string import ascii_letters, ascii_lowercase

from tabulate import tabulate

from mmad_tasks.command.markdown import markdown_text
from mmad_tasks.command.table.layout import Line, Table
from mmad_tasks.core.terminal import number, printable, text_table

_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]")
_ADDRESS = re.compile(r"(?i)(?<=www)\.|:(?=/)|@(?=[a-z])")  # What makes GitHub link a text.
_NOTE_WIDTH = 90

# pdfLaTeX with no package but booktabs must take every character. Braces part ligatures, and
# keep a row's first character from being read as an option of the line break before it.
_LATEX = (
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}", "'": r"\textquotesingle{}"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"}
    | {"–": r"\textendash{}", "—": r"\textemdash{}", "×": r"\texttimes{}"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0306\u0308\u030a\u030c\u0327", "`'^~u\"rvc", strict=True)
)


def as_text(table: Table) -> str:
    head, rows, notes = _cells(table, printable, "*{}", "{} ({})")
    titles = [title if table.turned else title.replace(" ", "\n") for title in head]
    best = ["* The best figure."] * any(line.best for line in table.lines)
    return "\n".join([text_table(titles, rows), *best, *notes])


def as_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return _ADDRESS.sub(lambda mark: f"\\{mark[0]}", markdown_text(text))

    head, rows, notes = _cells(table, escaped, "**{}**", "{} ({})")
    align = ["left"] + ["right"] * (len(head) - 1)
    return "\n\n".join(
        [tabulate(rows, head, "pipe", disable_numparse=True, colalign=align), *notes]
    )


def as_latex(table: Table) -> str:
    head, rows, _ = _cells(table, _latex_text, r"\textbf{{{}}}", r"{}\textsuperscript{{{}}}")
    if not table.turned:  # Two lines a title, to fit a page's width.
        head = [r"\shortstack{" + x.replace(" ", r"\\") + "}" if " " in x else x for x in head]
    notes = [
        rf"\multicolumn{{{len(head)}}}{{l}}{{\footnotesize {_latex_text(part)}}} \\"
        for note, mark in _marks(table).items()
        for part in textwrap.wrap(f"({mark}) {note}", _NOTE_WIDTH)
    ]
    header, *body = (" & ".join(row) + r" \\" for row in [head, *rows])
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}",
            *[r"\toprule", header, r"\midrule", *body, r"\bottomrule", *notes],
            r"\end{tabular}",
        ]
    )


def as_csv(table: Table) -> str:
    def text(value: str) -> str:
        return "'" * bool(_FORMULA.match(value)) + printable(value)

    def figures(line: Line) -> list[Decimal | None]:
        values = [*(line.scores.get(key, math.nan) for key in table.columns), *line.ci95]
        return [None if math.isnan(x) else Decimal(number(x, table.decimals)) for x in values]

    corner = "category" if table.turned else "run"
    rows: list[list[object]] = [
        [corner, *map(text, table.columns), "ci95_low", "ci95_high", "notes"]
    ]
    for line in table.lines:
        rows.append([text(line.name), *figures(line), text(" ".join(line.notes))])
    content = io.StringIO()
    # All text is quoted, since some spreadsheets would split it at a semicolon.
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(zip(*rows, strict=True) if table.turned else rows)
    return content.getvalue().removesuffix("\n")


WRITERS = {"text": as_text, "markdown": as_markdown, "csv": as_csv, "latex": as_latex}


def _cells(
    table: Table, escaped: Callable[[str], str], best: str, marked: str
) -> tuple[list[str], list[list[str]], list[str]]:
    """The header, the rows and the notes. `best` and `marked` are templates of the format."""
    marks = _marks(table)

    def row(line: Line) -> list[str]:
        name, noted = escaped(line.name), ",".join(marks[note] for note in line.notes)
        ends = [number(end, table.decimals) for end in line.ci95 if not math.isnan(end)]
        return [
            marked.format(name, noted) if noted else name,
            *(
                (best if key in line.best else "{}").format(
                    number(line.scores.get(key, math.nan), table.decimals)
                )
                for key in table.columns
            ),
            " to ".join(ends) or "-",
        ]

    titles = ["Category" if table.turned else "Run", *table.columns.values(), "95% interval"]
    rows = [list(map(escaped, titles)), *map(row, table.lines)]
    head, *body = map(list, zip(*rows, strict=True)) if table.turned else rows
    return head, body, [escaped(f"({mark}) {note}") for note, mark in marks.items()]


def _marks(table: Table) -> dict[str, str]:
    notes = dict.fromkeys(note for line in table.lines for note in line.notes)
    return {note: ascii_lowercase[n % 26] * (n // 26 + 1) for n, note in enumerate(notes)}


def _latex_text(text: str) -> str:
    def character(char: str) -> str:
        if char.isascii() or char in _LATEX:
            return _LATEX.get(char, char)
        parts = unicodedata.normalize("NFD", char)
        if parts[0] in ascii_letters and parts[1:] in _ACCENTS:
            return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
        return f"(U+{ord(char):04X})"

    escaped = "".join(map(character, unicodedata.normalize("NFC", printable(text))))
    return re.sub("-(?=-)", "-{}", escaped)
