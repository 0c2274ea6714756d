"""An image's entry in mmad.json."""

import string

from pydantic import BaseModel, Field, model_validator

from mmad_tasks.dataset.annotations import Entry


class StoredQuestion(BaseModel, coerce_numbers_to_str=True):
    text: str = Field(alias="Question", min_length=1)
    options: dict[str, str] = Field(alias="Options", min_length=2)
    answer: str = Field(alias="Answer")
    question_type: str = Field(alias="type")

    @model_validator(mode="after")
    def _lettered(self) -> "StoredQuestion":
        self.options = dict(sorted(self.options.items()))
        if list(self.options) != list(string.ascii_uppercase[: len(self.options)]):
            raise ValueError(f"Options must be lettered A, B, C..., not {list(self.options)}")
        return self


class QuestionEntry(Entry):
    conversation: list[StoredQuestion]
