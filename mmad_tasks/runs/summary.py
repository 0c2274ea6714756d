"""A run's metrics, and the text that a live run and `mmad score` both print."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from mmad_tasks.benchmark import box_metrics, metrics
from mmad_tasks.core.image_keys import category_of, source_of
from mmad_tasks.questions.question import SUBTASKS
from mmad_tasks.core.run import BoxRecord, QuestionRecord, Run
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.terminal import number, printable, text_table

SHORT_NAMES = {
    "anomaly_discrimination": "Anomaly disc.",
    "defect_classification": "Defect cls.",
    "defect_localization": "Defect loc.",
    "defect_description": "Defect desc.",
    "defect_analysis": "Defect analysis",
    "object_classification": "Object cls.",
    "object_analysis": "Object analysis",
}
# A model that speaks the format seldom overflows it; a wrong format overflows in most boxes.
_SUSPECT_OUT_OF_RANGE = 0.2


def run_metrics(run: Run) -> dict[str, float]:
    """Every metric by name, the headline first. An empty one is NaN."""
    if run.info.protocol.dataset == "probe":
        fits = box_metrics.format_fits(run.records)
        return {"best_fit": max(fits.values())} | {f"fit_{name}": fits[name] for name in fits}
    if run.info.protocol.asks == "boxes":
        return box_metrics.box_metrics(run.records)
    return metrics.question_metrics(run.records)


def breakdowns(run: Run) -> dict[str, dict[str, dict[str, float]]]:
    """Scores by source, and for boxes by category too. Empty cells are left out."""
    if run.info.protocol.asks == "boxes":
        return {
            level: {
                name: box_metrics.overlap_metrics(group)
                for name, group in box_metrics.grouped(run.records, name_of_key).items()
            }
            for level, name_of_key in (("by_source", source_of), ("by_category", full_category))
        }
    columns = [*SUBTASKS, "accuracy"]
    by_source = {
        source: {name: x for name, x in zip(columns, row, strict=True) if not math.isnan(x)}
        for source, row in list(source_table(run.records).items())[:-1]
    }
    return {"by_source": by_source}


def failures(run: Run) -> Counter[str]:
    """The messages of the requests that failed."""
    replies = (record.reply for record in run.records if is_failure(record.reply))
    return Counter(reply or "the back end returned no text" for reply in replies)


def summarize(run: Run, scores: dict[str, float], ci95: Sequence[float] | None = None) -> str:
    info = run.info
    if info.protocol.dataset == "probe":
        lines = _probe_lines(run.records)
    elif info.protocol.asks == "boxes":
        lines = [_headline(run, scores, ci95, 4), "", *_box_lines(run.records, scores)]
    else:
        lines = [_headline(run, scores, ci95, 2), "", *_question_lines(run.records, scores)]
    title = f"{info.task}: {info.model.name}"
    lines = [
        printable(title),
        *lines,
        *_trouble_lines(run),
        printable(f"Signature: {info.signature}"),
    ]
    return "\n".join(lines)


def source_table(records: Sequence[QuestionRecord]) -> dict[str, list[float]]:
    """The seven subtasks and their average for each source, then the row `Average`."""
    tally = metrics.tally(metrics.verdicts(records))
    cells = np.vstack([metrics.source_scores(tally.total), metrics.subtask_scores(tally.total)])
    rows = np.column_stack([cells, metrics.mean(cells, -1)])
    return dict(zip([*tally.sources, "Average"], rows.tolist(), strict=True))


def full_category(key: str) -> str:
    return f"{source_of(key)}/{category_of(key)}"


def _headline(
    run: Run, scores: dict[str, float], ci95: Sequence[float] | None, decimals: int
) -> str:
    name, value = next(iter(scores.items()))
    text = f"{name} {number(value, decimals)}"
    if ci95:
        text += f" (95% interval {number(ci95[0], decimals)} to {number(ci95[1], decimals)})"
    text += f" from {len(run.records):,} replies"
    if run.info.protocol.dataset == "demo":
        return f"{text} on generated parts: a demo, not an MMAD score"
    return f"{text}, coverage {scores['coverage']:.2f}% of the benchmark"


def _question_lines(records: Sequence[QuestionRecord], scores: dict[str, float]) -> list[str]:
    headers = ["Source", *(name.replace(" ", "\n") for name in SHORT_NAMES.values()), "Average"]
    rows = [[source, *map(number, row)] for source, row in source_table(records).items()]
    others = [name for name in ("pooled_accuracy", "rotation_mean") if name in scores]
    unanswered = Counter(record.rule for record in records if record.letter is None)
    reasons = ", ".join(f"{rule} {count:,}" for rule, count in unanswered.most_common())
    return [
        text_table(headers, rows),
        "",
        _listed(scores, metrics.DETECTION_METRICS, 2),
        _listed(scores, [*others, "no_answer", "closest_match"], 2),
        f"Replies with no answer, counted as wrong: {unanswered.total():,}"
        + (f" ({reasons})" if reasons else ""),
    ]


def _box_lines(records: Sequence[BoxRecord], scores: dict[str, float]) -> list[str]:
    groups = box_metrics.grouped(records, full_category) | box_metrics.grouped(records, source_of)
    rows = [
        [
            name,
            f"{len(group):,}",
            *(number(x, 4) for x in box_metrics.overlap_metrics(group).values()),
        ]
        for name, group in [*groups.items(), ("All", records)]
    ]
    headers = ["", "images", *box_metrics.overlap_metrics(records)]
    lines = [text_table(headers, rows), "", _listed(scores, ["no_box", "out_of_range"], 4)]
    if scores["out_of_range"] >= _SUSPECT_OUT_OF_RANGE:
        lines.append(
            "Many boxes overflow the image, so the box format looks wrong. Find the right one "
            "with --tasks mmad_bbox_probe, then apply it with `mmad score RUN --box-format F`."
        )
    return lines


def _probe_lines(records: Sequence[BoxRecord]) -> list[str]:
    fits = box_metrics.format_fits(records)
    table = text_table(["Format", "Fit (mean IoU)"], [[name, number(fits[name])] for name in fits])
    if best := box_metrics.fitting_format(fits):
        return ["", table, "", f"Set MMAD_BOX_FORMAT={best} for this model."]
    return ["", table, "", "None of the formats fits: this model did not box the glaring defects."]


def _trouble_lines(run: Run) -> list[str]:
    lines = []
    limit = run.info.generation.get("max_new_tokens")
    if limit and (cut_off := sum(record.cut_off for record in run.records)):
        lines.append(
            f"{cut_off:,} replies were cut off at the limit of {limit} tokens. Raise it with "
            f"--gen_kwargs max_new_tokens={max(2 * limit, 2048)}"
        )
    if failed := failures(run):
        lines.append(f"{failed.total():,} requests failed and count as wrong:")
        lines += [f"  {n:,} x {printable(text[:300])}" for text, n in failed.most_common(3)]
    return lines


def _listed(scores: dict[str, float], names: Iterable[str], decimals: int) -> str:
    return ", ".join(f"{name} {number(scores[name], decimals)}" for name in names)
