"""The published files that make up the benchmark, each at the revision where its hash was seen."""

from dataclasses import dataclass

HUB_REPO = "jiang-cc/MMAD"
LICENCE = "CC BY-NC-SA 4.0 (non-commercial use only)"

QUESTIONS = "mmad.json"
BOXES = "mmad_bbox.json"
KNOWLEDGE = "domain_knowledge.json"

_QUESTIONS_REVISION = "a69500650a49c6cead7f26137c7e3eb0e274e7ed"
_BOXES_COMMIT = "818dc99a9452b08aab08e239687ec5ea1f138872"
IMAGES_REVISION = "c4ed190dcb530f2f673ab293e575ad32054bb3cf"

# The box manifest is published in the authors' code repository, not on the Hub.
BOXES_URL = f"https://raw.githubusercontent.com/jam-cc/MMAD/{_BOXES_COMMIT}/dataset/MMAD/{BOXES}"


@dataclass(frozen=True)
class Pin:
    revision: str
    sha256: str | None


PINS = {
    QUESTIONS: Pin(
        _QUESTIONS_REVISION, "c219c6b0c8794c017519d398374b72522fe18649d0fbac1bc0c563501de08143"
    ),
    KNOWLEDGE: Pin(_QUESTIONS_REVISION, None),
    BOXES: Pin(_BOXES_COMMIT, "2c3c5f2777079729f8417638eb34805854ffa93f41f99f7be7e88745d1f8125d"),
    "DS-MVTec.zip": Pin(
        IMAGES_REVISION, "1b0ff7b548021e977a755b02167c069dc03e701718d4436e635071f7e1f899f3"
    ),
    "GoodsAD.zip": Pin(
        IMAGES_REVISION, "d80d03b2f4c9d8ab8f54322d0bcd48ef407e27bca8199c4abdd3a4e3112c29ef"
    ),
    "MVTec-AD.zip": Pin(
        IMAGES_REVISION, "0a4ff072fafcfc4bccce68c0657b5d3890cb3c01737c66ab36259f806438faf2"
    ),
    "MVTec-LOCO.zip": Pin(
        IMAGES_REVISION, "e2bbcb234fcb7478199dde32a861642eadade7c10ea762958bc7d762f3cd82e9"
    ),
    "VisA.zip": Pin(
        IMAGES_REVISION, "f8a0511b7c2231fbfc16d59f1e00fc20c6eafcaff262b3f64805273e404a2e24"
    ),
}

# The Hub's earlier question file differs only in GoodsAD's similar_templates and one image's key.
EARLIER_QUESTIONS = Pin(
    IMAGES_REVISION, "639343b491bc67b2abb3c5d719f221ce27f83b2ed97948f4e88055aaa31f1c1e"
)


def official_release(name: str, sha256: str | None) -> Pin | None:
    """The authors' release of an annotation file that has this hash, if there is one."""
    releases = (PINS[name], *([EARLIER_QUESTIONS] if name == QUESTIONS else []))
    return next((pin for pin in releases if sha256 and pin.sha256 == sha256), None)
