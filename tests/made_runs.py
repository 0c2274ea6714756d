"""Invented runs, from a few images to the benchmark's full size, and their files in each format."""

import io
import json
import random
from dataclasses import replace

from mmad_tasks.boxes.query import BoxQuery, score_boxes
from mmad_tasks.core.identity import Model
from mmad_tasks.core.protocol import Protocol
from mmad_tasks.core.reply_text import is_failure
from mmad_tasks.core.request import Response
from mmad_tasks.core.responses import failure
from mmad_tasks.dataset import pins
from mmad_tasks.kinds import kind_of
from mmad_tasks.questions.kind import score_question
from mmad_tasks.questions.question import SUBTASKS, Question, all_rotations, shuffled
from mmad_tasks.runs import run_files
from mmad_tasks.runs.run import Run, RunInfo

FOLDERS = ("DS-MVTec", "MVTec-LOCO", "VisA", "GoodsAD")
FULL_QUESTIONS = 7934  # Images, which give the benchmark's 39,670 questions.
FULL_BOXES = 5076

_TYPES = list(SUBTASKS.values())
_NORMAL_TYPES = [_TYPES[0], *_TYPES[5:], "Object Structure", "Object Details"]
_OPTIONS = {"A": "A scratch.", "B": "A dent near the rim.", "C": "Rust.", "D": "A hole."}


def image_key(n, normal=False):
    kind = "good" if normal else "bad"
    return f"{FOLDERS[n % 4]}/part{n // 12 % 9}/test/{kind}/{n:05}.png"


def questions(images=24):
    """Five questions an image, in stored order. From 12 images on, no cell is empty."""
    for n in range(images):
        normal = n // 4 % 3 == 0
        for number, question_type in enumerate(_NORMAL_TYPES if normal else _TYPES[:5]):
            options = _OPTIONS if number else {"A": "Yes.", "B": "No."}
            yield Question(
                image=image_key(n, normal),
                references=(image_key(n, True).replace("/test/", "/train/"),),
                number=number,
                question_type=question_type,
                text=f"What about its {question_type.lower()}?" if number else "Any defect?",
                options=options,
                stored_letters={letter: letter for letter in options},
                answer="ABCD"[(n + number) % 4] if number else "AB"[normal],
            )


def wrong_letter(question):
    return next(letter for letter in question.options if letter != question.answer)


def answered(question, reply):
    return score_question(question, response(reply))


def response(reply):
    """As a live run reads what one of the host's back ends returns."""
    return failure(reply or "No text.") if is_failure(reply) else Response(reply=reply)


def run_info(task, protocol, **changes):
    """As a live run on the pinned data has it. `changes` replaces any field."""
    kind = kind_of(protocol)
    info = RunInfo(
        task=task,
        version="1",
        protocol=protocol,
        data_sha256=pins.PINS[kind.annotations].sha256,
        images="made",
        sources=(),
        readers=kind.readers,
        model=Model(name="made/Model-7B", backend="openai", arguments={"model": "made/Model-7B"}),
        generation={"max_new_tokens": 2048, "temperature": 0.0, "do_sample": False, "until": []},
        date="2027-01-02T05:00:00+00:00",
        versions={"mmad-tasks": "0.1.0", "lmms-eval": "0.7.3", "transformers": "5.27.1"},
    )
    return replace(info, **changes)


def question_run(
    images=24, skill=0.7, luck=0, seed=0, reply=None, task="mmad", protocol=None, **changes
):
    """Right with probability `skill`, drawn from `luck`; or as `reply(question)` answers."""
    rng, protocol = random.Random(luck), protocol or Protocol()
    reply = reply or (lambda q: q.answer if rng.random() < skill else wrong_letter(q))
    asked = [shuffled(question, seed) for question in questions(images)]
    if protocol.circular:
        asked = [turned for question in asked for turned in all_rotations(question)]
    changes.setdefault("settings", {"MMAD_SEED": str(seed), "MMAD_MAX_PIXELS": "1048576"})
    changes = {"seed": seed, "max_pixels": 1048576} | changes
    records = [answered(question, reply(question)) for question in asked]
    return Run(run_info(task, protocol, **changes), records)


def box_run(images=24, slip=40, luck=0, reply=None, task="mmad_bbox", protocol=None, **changes):
    """Boxes up to `slip` pixels of the sent image off the truth; or as `reply(query)` answers."""
    rng, protocol = random.Random(luck), protocol or Protocol(asks="boxes", references="similar")

    def near(query):
        box = [value / 2 + rng.randint(-slip, slip) for value in query.true_boxes[0]]
        return json.dumps([{"bbox_2d": box, "label": "defect"}])

    queries = [
        BoxQuery(
            image=image_key(n),
            references=(image_key(n, True).replace("/test/", "/train/"),)[: protocol.shots],
            size=(1008, 1008),
            sent_size=(504, 504),
            true_boxes=((200.0 + n % 50 * 2, 300.0, 500.0, 600.0 + n % 30 * 2),),
        )
        for n in range(images)
    ]
    changes = {
        "box_format": "pixels",
        "box_size": 512,
        "settings": {"MMAD_BOX_SIZE": "512"},
    } | changes
    box_format = changes["box_format"]
    records = [
        score_boxes(query, response((reply or near)(query)), box_format) for query in queries
    ]
    return Run(run_info(task, protocol, **changes), records)


def with_images(run, root, image, **saving):
    """The run, made on a root in which every file is this image."""
    content = io.BytesIO()
    image.save(content, "JPEG", **saving)
    for key in {key for record in run.records for key in (record.image, *record.references)}:
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        (root / key).write_bytes(content.getvalue())
    return Run(replace(run.info, settings={"MMAD_DATA": str(root)}), run.records)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_records(run, folder, stamp="20270102_050000"):
    return run_files.write_run(run, folder, stamp)


def write_samples(run, folder, stamp="20270102_050000"):
    rows = [
        {
            "doc_id": n,
            "filtered_resps": record.reply,
            "mmad": {name: value for name, value in vars(record).items() if name != "reply"},
            "input": "The prompt. " * 45,
        }
        for n, record in enumerate(run.records)
    ]
    rows[0]["mmad_run"] = run_files.header(run)
    return write_lines(folder / f"{stamp}_samples_{run.info.task}.jsonl", rows)


def official_answers(run):
    """The entries of an official answers file, with the options inside the text."""
    return [
        {
            "image": record.image,
            "question": {
                "type": "text",
                "text": f"Question {record.number + 1}: {record.text} \n"
                + "".join(f"{letter}. {text}\n" for letter, text in record.options.items()),
            },
            "question_type": record.question_type,
            "correct_answer": record.answer,
            "gpt_answer": record.letter or "",
        }
        for record in run.records
    ]


def write_answers(entries, folder, name="answers_1_shot_Model-7B.json"):
    (folder / name).write_text(json.dumps(entries, indent=4), encoding="utf-8")
    return folder / name


def official_predictions(run):
    """The rows of an official box-prediction file, for `write_lines`."""
    return [{"image_path": record.image, "pred_boxes": record.boxes} for record in run.records]


def write_manifest(run, root):
    """Make `root` a dataset root, with no images, that holds the run's true boxes."""
    entries = {
        record.image: {
            "width": record.size[0],
            "height": record.size[1],
            "gt_boxes": record.true_boxes,
            "similar_templates": record.references,
        }
        for record in run.records
    }
    return write_lines(root / pins.BOXES, [entries])
