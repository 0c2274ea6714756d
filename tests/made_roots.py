"""Small dataset roots in MMAD's layout, made up for tests."""

import json

import numpy as np
from model_stand_in import Refused
from PIL import Image

FOLDERS = ("DS-MVTec/nut", "MVTec-LOCO/box", "VisA/pcb", "GoodsAD/can")
TYPES = (
    "Defect Classification",
    "Defect Localization",
    "Defect Description",
    "Defect Analysis",
    "Object Classification",
    "Object Structure",
    "Object Details",
    "Object Analysis",
)
RIGHT = "Right one."


def save_noise(path, size=(24, 16), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(path)


def made_entries(images):
    """Five questions an image. Each has its own text, and RIGHT is its answer."""
    entries = {}
    for n in range(images):
        folder = FOLDERS[n * len(FOLDERS) // images]
        types = ["Anomaly Detection", *(TYPES[(4 * n + k) % len(TYPES)] for k in range(4))]
        conversation = [
            {
                "Question": f"Image {n}, question {k}?",
                "Options": dict(zip("ABCD", [RIGHT, "Dent.", "Rust.", "Hole."][: 4 if k else 2])),  # noqa: B905
                "Answer": "A",
                "type": question_type,
            }
            for k, question_type in enumerate(types)
        ]
        entries[f"{folder}/test/{'bad' if n % 3 else 'good'}/{n:05}.png"] = {
            "conversation": conversation,
            "random_templates": [f"{folder}/train/good/{(n + k) % 3}.png" for k in range(3)],
            "similar_templates": [f"{folder}/train/good/similar.png"],
        }
    return entries


def make_root(folder, images=8):
    entries = made_entries(images)
    references = {
        key
        for entry in entries.values()
        for key in entry["random_templates"] + entry["similar_templates"]
    }
    for seed, key in enumerate([*entries, *sorted(references)]):
        save_noise(folder / key, seed=seed)
    (folder / "mmad.json").write_text(json.dumps(entries, indent=1))
    knowledge = {
        name.split("/")[0].removeprefix("DS-"): {
            name.split("/")[1]: {"dent": f"Dents of {name}.", "good": "Smooth."}
        }
        for name in FOLDERS
    }
    (folder / "domain_knowledge.json").write_text(json.dumps(knowledge))
    return folder


def make_box_root(folder, boxes_by_size):
    """One grey image for each size, with pure red rectangles as its defects."""
    entries = {}
    for n, ((width, height), boxes) in enumerate(boxes_by_size.items()):
        key, reference = f"VisA/pcb/test/bad/{n}.png", f"VisA/pcb/train/good/{n}.png"
        image = Image.new("RGB", (width, height), "grey")
        for name, patches in ((reference, []), (key, boxes)):
            for box in patches:
                image.paste("red", box)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(folder / name, compress_level=1)
        entries[key] = {
            "width": width,
            "height": height,
            "gt_boxes": boxes,
            "similar_templates": [reference],
            "random_templates": ["VisA/pcb/train/good/absent.png"],
        }
    (folder / "mmad_bbox.json").write_text(json.dumps(entries))
    return folder


def knows_the_answer(request):
    return next(letter for letter, text in request.options.items() if text == RIGHT)


def failing_on(text, status=404, otherwise=knows_the_answer):
    """A model for the stand-in server. Clients do not retry a 404, which keeps tests quick."""

    def model(request):
        if text in request.question:
            raise Refused(status, f"Bad day for {request.key}")
        return otherwise(request)

    return model
