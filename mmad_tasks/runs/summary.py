"""The text that a live run and `mmad score` both print."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mmad_tasks.core.terminal import number, printable, text_table
from mmad_tasks.runs import usage
from mmad_tasks.runs.run import MOST_REJECTED, Run

_MESSAGE_CHARACTERS = 300


def summarize(run: Run) -> str:
    lines = [
        printable(f"{run.info.task}: {run.info.model.name}"),
        *([_headline(run)] if run.kind.is_a_score else []),
        "",
        *run.result.lines,
        *usage.lines(run.usage),
        *map(printable, _notes(run)),
        printable(f"Signature: {run.info.signature}"),
    ]
    return "\n".join(lines)


def overview(runs: Sequence[Run]) -> str:
    """The headlines of one command's tasks."""
    rows = []
    for run in runs:
        scores = (run.metrics[run.kind.headline], *run.ci95)
        value, low, high = (number(x, run.kind.decimals) for x in scores)
        counts = (f"{n:,}" for n in (len(run.records), run.failures.total()))
        rows.append([run.info.task, run.kind.headline, value, f"{low} to {high}", *counts])
    return text_table(["Task", "Metric", "Score", "95% interval", "Replies", "Failed"], rows)


def _headline(run: Run) -> str:
    name = run.kind.headline
    value, low, high = (number(x, run.kind.decimals) for x in (run.metrics[name], *run.ci95))
    text = f"{name} {value} (95% interval {low} to {high}) from {len(run.records):,} replies"
    if run.info.protocol.generated:
        return f"{text} on generated parts: a demo, not an MMAD score"
    return f"{text}, coverage {run.metrics['coverage']:.2f}% of the benchmark"


def _notes(run: Run) -> Iterator[str]:
    if origin := run.info.box_format_from:
        yield f"The box format {run.info.box_format} comes from the {origin}."
    if not run.info.system_turn:
        yield "The back end takes no system message, so that text opened the user turn."
    if run.info.protocol.prompt and not run.info.interleaved:
        yield "The back end cannot interleave, so it got the prompt's images apart from its text."
    if reused := run.info.reused:
        times = " to ".join(dict.fromkeys([reused.first, reused.last]))
        yield f"{reused.count:,} replies were reused, from {times}."
    short = run.info.generation.get("max_new_tokens", 0)
    long = run.info.generation.get("reasoning_limit") or short
    cut_off = [record for record in run.records if short and record.cut_off]
    limits = Counter(long if x.has_longer_limit(short) else short for x in cut_off)
    for limit, count in sorted(limits.items()):
        yield (
            f"{count:,} replies were cut off at the limit of {limit} tokens. Raise it with "
            f"--gen_kwargs max_new_tokens={max(2 * limit, 2048)}"
        )
    if run.rejected:
        yield f"{len(run.rejected):,} requests were rejected for their content and count as wrong:"
        by_image = Counter((r.image, r.reply[:_MESSAGE_CHARACTERS]) for r in run.rejected)
        yield from (f"  {n} x {image}: {text}" for (image, text), n in by_image.items())
    if run.failures:
        yield f"{run.failures.total():,} requests failed and count as wrong:"
        for text, n in run.failures.most_common(3):
            yield f"  {n:,} x {text[:_MESSAGE_CHARACTERS]}"
        if not run.rejected and any(record.failure == "rejected" for record in run.records):
            yield f"The server rejected over {MOST_REJECTED:.0%} of the requests: check the set-up."
