"""An image's entry in mmad.json, as the official scripts accept it and as people type it."""

import re
import string
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from mmad_tasks.dataset.annotations import Entry
from mmad_tasks.questions.question import SUBTASK_OF_TYPE, SUBTASKS


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


_TYPES = {_bare(name): official for name, official in SUBTASKS.items()} | {
    _bare(official): official for official in SUBTASK_OF_TYPE
}
QuestionType = Annotated[str, AfterValidator(lambda text: _TYPES.get(_bare(text), text))]


class StoredQuestion(BaseModel, coerce_numbers_to_str=True):
    """Whatever the file calls the options, they are lettered in its order, as officially."""

    text: str = Field(alias="Question", min_length=1)
    options: dict[str, str] = Field(alias="Options", min_length=2, max_length=26)
    answer: str = Field(alias="Answer")
    question_type: QuestionType = Field(alias="type")

    @field_validator("options", mode="before")
    @classmethod
    def _keyed(cls, options: Any) -> Any:
        if isinstance(options, list) and len(options) <= 26:
            return dict(zip(string.ascii_uppercase, options, strict=False))
        return options

    @model_validator(mode="after")
    def _lettered(self) -> "StoredQuestion":
        place = list(self.options).index(self._answer_key())
        self.answer = string.ascii_uppercase[place]
        self.options = dict(zip(string.ascii_uppercase, self.options.values(), strict=False))
        return self

    def _answer_key(self) -> str:
        if self.answer in self.options:
            return self.answer
        by_key = [key for key in self.options if _bare(key) == _bare(self.answer)]
        by_text = [key for key, text in self.options.items() if text == self.answer]
        if len(keys := by_key or by_text) != 1:
            raise ValueError(
                f"the right answer {self.answer!r} is not one of {', '.join(self.options)}"
            )
        return keys[0]


class QuestionEntry(Entry):
    conversation: list[StoredQuestion]
