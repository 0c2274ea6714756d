"""How well replies are read: python -m benchmarks.reading [path/to/mmad.json]

Scores the held-out cases. Given an annotation file, it also replies to its questions with junk.
"""

import argparse
import json
import random
import re
import string
from collections.abc import Callable, Iterator
from pathlib import Path

from mmad_tasks import match_option, parse_boxes

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"


def held_out(name: str) -> tuple[int, int]:
    """How many of the held-out "choices" or "boxes" are read as labelled, and of how many."""
    lines = (CASES / f"held_out_{name}.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [json.loads(line) for line in lines]
    return sum(_read(case) == case["expected"] for case in cases), len(cases)


def _read(case: dict) -> object:
    if "options" not in case:
        return parse_boxes(case["reply"])
    return match_option(case["reply"], case["options"], cut_off=case.get("cut_off", False)).letter


def junk(draw: random.Random) -> dict[str, Callable[[dict], str]]:
    """For each kind of junk, a function that makes a reply to a question."""
    pools = json.loads((CASES / "junk.json").read_text(encoding="utf-8"))
    licence = " ".join((ROOT / "LICENSE").read_text(encoding="utf-8").split())
    pools["sentences of a licence"] = re.findall(r"(?<=\. )[A-Z][^.]{20,}\.", licence)
    wrappings, tokens = pools.pop("wrappings"), pools.pop("tokens")

    def typed(characters: str) -> str:
        lengths = [draw.randint(1, 8) for _ in range(draw.randint(2, 6))]
        return " ".join("".join(draw.choices(characters, k=length)) for length in lengths)

    def other_letter(question: dict) -> str:
        letters = [letter for letter in "CDEFGXZ" if letter not in question["Options"]]
        return draw.choice(wrappings).format(draw.choice(letters))

    def echo(question: dict) -> str:
        options = [f"{letter}. {text}" for letter, text in question["Options"].items()]
        return "\n".join([question["Question"], *draw.choice([options, []])])

    return {kind: lambda _, pool=pool: draw.choice(pool) for kind, pool in pools.items()} | {
        "a letter that was not offered": other_letter,
        "an echo of the question": echo,
        "random letters": lambda _: typed(string.ascii_lowercase),
        "random characters": lambda _: typed(string.printable[:94]),
        "a repeated token": lambda _: draw.choice(tokens) * draw.randint(4, 60),
        "a bare number": lambda _: str(draw.randrange(10 ** draw.randint(1, 5))),
    }


def junk_rates(questions: list[dict], count: int) -> Iterator[tuple[str, float]]:
    """For each kind of junk, the percentage of `count` replies that get a letter."""
    draw = random.Random(0)
    for kind, reply_to in junk(draw).items():
        asked = draw.choices(questions, k=count)
        letters = [match_option(reply_to(q), q["Options"]).letter for q in asked]
        yield kind, 100 * sum(letter is not None for letter in letters) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", nargs="?", type=Path)
    path = parser.parse_args().annotations
    for name in ("choices", "boxes"):
        right, count = held_out(name)
        print(f"{name}: {right} of {count} read as labelled ({right / count:.1%})")
    if path is None:
        return
    images = json.loads(path.read_text(encoding="utf-8")).values()
    questions = [question for image in images for question in image["conversation"]]
    yes_or_no = [question for question in questions if "Yes." in question["Options"].values()]
    rates, yes_no_rates = dict(junk_rates(questions, 5000)), dict(junk_rates(yes_or_no, 5000))
    print(f"\n{'Junk that gets a letter, in percent':40}{'all':>6}{'yes/no':>8}")
    for column in (rates, yes_no_rates):
        column["mean"] = sum(column.values()) / len(column)
    for kind, rate in rates.items():
        print(f"{kind:40}{rate:6.1f}{yes_no_rates[kind]:8.1f}")


if __name__ == "__main__":
    main()
