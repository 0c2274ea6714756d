"""A reply with what the back end said about it."""

from dataclasses import asdict
from typing import Any

from lmms_eval.api.instance import TokenCounts


class Reply(str):
    """It is text, so that the host carries it from the model to our scoring as it is."""

    cut_off = False  # It reached the token limit.
    tokens: TokenCounts | None = None

    @classmethod
    def of(cls, text: str, cut_off: bool = False, tokens: TokenCounts | None = None) -> "Reply":
        reply = cls(text)
        reply.cut_off, reply.tokens = cut_off, tokens
        return reply

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Reply":
        tokens = saved["tokens"] and TokenCounts(**saved["tokens"])
        return cls.of(saved["reply"], saved["cut_off"], tokens)

    def to_json(self) -> dict[str, Any]:
        tokens = self.tokens and asdict(self.tokens)
        return {"reply": str(self), "cut_off": self.cut_off, "tokens": tokens}
