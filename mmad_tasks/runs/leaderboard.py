"""Where a run belongs on the MMAD leaderboard, by the rules in jam-cc/MMAD's LEADERBOARD.md."""

import math
from dataclasses import dataclass

from mmad_tasks.core.image_keys import SOURCES, source_of
from mmad_tasks.runs.run import Run, RunInfo

MAIN = "main"
TRAINED_ON = {
    "none": "no industrial data",
    "other-industrial": "industrial data other than MMAD and its sources",
    "mmad-sources": "MMAD or its sources",
}

# Whether a rule is missed, the Protocol value that follows from that, and the reason in words.
_Check = tuple[object, str, str]


@dataclass(frozen=True)
class Standing:
    """The first three fields hold values of the additional table's columns."""

    protocol: str  # Or MAIN, if no rule is missed.
    shots: str
    coverage: str
    reasons: list[str]  # The main-track rules missed, the weightiest first.
    images: int
    units: int  # A question counts once, however many rotations it has.


def standing(run: Run, trained_on: str = "none", *, pinned_data: bool) -> Standing:
    """Judge a run by its protocol and records, since a task can have any name.

    `pinned_data` is whether its annotation file is an official one. Boxes have no leaderboard,
    so a box run is judged by its training, coverage and data alone.
    """
    info, kind = run.info, run.kind
    scored = [record for record, _ in run.counted.values()]
    images = {record.image for record in scored}
    present = set(map(source_of, images))
    absent = [name for name in SOURCES if name not in present]
    absent += [name for name in kind.subtasks if math.isnan(run.metrics[name])]
    whole = kind.official_units
    too_few = len(scored) < whole or info.protocol.lite
    checks: list[_Check] = [
        (
            trained_on == "mmad-sources",
            "adapted",
            "A component was trained or calibrated on MMAD or its sources.",
        ),
        *(_protocol_checks(info) if kind.has_leaderboard else []),
        (absent, "partial", f"It leaves out {', '.join(absent)}."),
        (too_few, "partial", f"It covers {len(scored):,} of the {whole:,} {kind.units}."),
        (
            not info.is_live,
            "reported",
            "An official runner's file does not record its prompt and references.",
        ),
        (
            not pinned_data and (info.is_live or info.data_sha256),
            "reported",
            "Its annotation file is not an official release.",
        ),
    ]
    missed = [(protocol, reason) for is_missed, protocol, reason in checks if is_missed]
    return Standing(
        protocol=missed[0][0] if missed else MAIN,
        shots=_shots(info),
        coverage="partial" if absent else "subset" if too_few else "full",
        reasons=[reason for _, reason in missed],
        images=len(images),
        units=len(scored),
    )


def system_prompts(info: RunInfo) -> list[str]:
    """The text that the back end was told to put before our prompt, or after it."""
    given = info.model.arguments.get
    texts = (info.model.system_file or given("system_prompt"), given("reasoning_prompt"))
    return [str(text) for text in texts if text]


def _protocol_checks(info: RunInfo) -> list[_Check]:
    """No listed row has an expert, or similar or several references alone: `knowledge`, which
    covers added text and retrieval, is nearest. What no value describes is `reported`.
    """
    protocol = info.protocol
    similar = protocol.shots and protocol.references == "similar"
    return [
        (protocol.knowledge, "knowledge", "The prompt adds MMAD's domain knowledge."),
        (protocol.expert, "knowledge", "An added image shows a detector's suspicious areas."),
        (similar, "knowledge", "References are retrieved by similarity, not random."),
        (protocol.shots > 1, "knowledge", f"It has up to {protocol.shots} references, not one."),
        (protocol.blind, "reported", "The model saw no images."),
        (protocol.history, "reported", "A question is shown with the image's earlier ones."),
        (protocol.circular, "reported", "A question counts only if every rotation is right."),
        (system_prompts(info), "reported", "The model's arguments add text to the prompt."),
        (protocol.shots == 0, "zero", "It has no reference image."),
    ]


def _shots(info: RunInfo) -> str:
    if info.protocol.shots == 0:
        return "0"
    if info.protocol.shots > 1:
        return "multiple"
    if not info.is_live:  # The official runners call a random and a similar one "1_shot".
        return "undisclosed"
    return "retrieved" if info.protocol.references == "similar" else "1"
