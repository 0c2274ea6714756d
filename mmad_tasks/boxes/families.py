"""Which box format a model speaks, by its config or its name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# Sentences for the prompt, for families with no format of their own.
_HINTS = {
    "1000": "Give each box as [x1, y1, x2, y2] on a grid from 0 to 1000.",
    "pixels": "Give each box as [x1, y1, x2, y2] in pixels of the {width}x{height} image.",
}


@dataclass(frozen=True)
class Family:
    """Models that share a box format."""

    name: str
    box_format: str
    hint: str = ""  # A sentence for the prompt, which may hold {width} and {height}.

    @property
    def counts_patches(self) -> bool:
        """Whether it has Qwen2.5-VL's processor, with a token for each patch of 28 pixels."""
        return self.name in ("AD-Copilot", "MiMo-VL", "Qwen2-VL", "Qwen2.5-VL")

    def hint_for(self, box_format: str) -> str:
        """The sentence under a run's format, so that the prompt never asks for another one."""
        return self.hint and _HINTS.get(box_format, "")


# Each pattern is searched for in a name or a config's model type, in lower case and with "-" for
# all punctuation. The grids that end at 999 are read as 1000, which is off by 0.1% at most.
_FAMILIES = {
    Family("AD-Copilot", "pixels"): r"\bad-?copilot",
    Family("MiMo-VL", "pixels"): r"\bmimo-?vl",
    Family("Qwen2-VL", "1000"): r"qwen-?2-?vl",
    Family("Qwen2.5-VL", "pixels"): r"qwen-?2[-p]?5-?vl",
    Family("Qwen3-VL", "1000"): r"qwen-?3-?vl",
    Family("Qwen3.5 and later", "1000"): r"qwen-?3[-p]?[5-9](?![\db])|qwen[4-9]\b",
    Family("InternVL", "1000"): r"intern-?vl",
    Family("GLM-4.1V and later", "1000"): r"\bglm-?4[-p]?[1-9]v|^config-glm4v",
    Family("MiniCPM-V", "1000"): r"minicpm-?(v-?4-?5|o-?2-?6)\b",
    Family("DeepSeek-VL2", "1000"): r"deepseek-?vl-?v?2(?![\db])",
    Family("Seed-VL", "1000"): r"\bdoubao|\bseed-?(\d-\d-)?vl\b|^seed-?[12]-\d\b",
    Family("Kimi-VL", "unit"): r"\bkimi-?vl",
    Family("Gemini", "1000_yx"): r"\bgemini(?![a-z])",
    Family("GPT", "1000", _HINTS["1000"]): r"\b(chat)?gpt-?(4[ov15]?|[5-9])\b|^(openai-)?o[134]\b",
    Family("Claude", "pixels", _HINTS["pixels"]): r"\bclaude(?![a-z])",
}

# Models that no format describes, and whose names often hold another family's.
_LOOK_ALIKE = re.compile(r"llava|gemma|florence|smolvlm|(mini|anomaly|share)-(gpt|gemini)")

# Folders that trainers and the Hub cache put below the one that names the model.
_NAMELESS_FOLDER = re.compile(
    r"(checkpoint|ckpt|global|step|epoch|final|best|last|latest|merged|model|hf|[\d-])*"
)


def family_of(name: str, config: Mapping[str, Any] | None = None) -> Family | None:
    """The family of a model, or None if it is unknown or ambiguous.

    `name` is a Hub id, an API name or a path. `config` is the checkpoint's config.json; if it
    states an architecture, the name is not consulted, since a fine-tune can be called anything.
    """
    text = _architecture(config or {}) or _own_name(name)
    if _LOOK_ALIKE.search(text):
        return None
    matches = [family for family, pattern in _FAMILIES.items() if re.search(pattern, text)]
    conventions = {(family.box_format, family.hint) for family in matches}
    return matches[0] if len(conventions) == 1 else None


def _architecture(config: Mapping[str, Any]) -> str:
    """What a config says that the model is, or "" if it does not say.

    The prefix tells the model type glm4v, which is GLM-4.1V, from the name of the older GLM-4V.
    The version tells apart the MiniCPM releases, which share a model type.
    """
    kind = config.get("model_type") or " ".join(config.get("architectures") or [])
    return _simplified(f"config {kind} {config.get('version', '')}") if kind else ""


def _own_name(name: str) -> str:
    """The part of an id or path that names the model, without its owner or parent folders."""
    name = re.sub(r"[/\\]snapshots[/\\].*", "", name)
    for part in reversed(re.split(r"[/\\]", name)):
        own = _simplified(re.sub(r"^models--.+?--", "", part))
        if not _NAMELESS_FOLDER.fullmatch(own):
            return own
    return ""


def _simplified(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))
