"""What the host's OpenAI-style back ends lose on the way: the temperature and the finish reason."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

# Ends the text of a reply that the server cut off. Only the text gets through the back end.
CUT_OFF_MARK = "\0cut off"

_REASONING_MODEL = re.compile(r"\bgpt-5(?![a-z0-9])|(?:^|[/:]|openai\.)o[134](?![a-z0-9])[^/]*$")


class _OpaqueName(str):
    """A model name in which the host finds no "o1", and so no reason to drop the temperature."""

    def __contains__(self, part: object) -> bool:
        return False


def lineage(lm: Any) -> set[str]:
    """The modules, under lmms_eval.models, of a back end's class and its bases."""
    return {cls.__module__.removeprefix("lmms_eval.models.") for cls in type(lm).__mro__}


def sends_no_temperature(lm: Any, temperature: Any) -> bool:
    """Whether the host's way with OpenAI's reasoning models stays, since the model may be one."""
    if not _drops_temperature(lm):
        return False
    on_azure = type(lm.client).__name__ == "AzureOpenAI"  # There a model can have any name.
    # 1 is what the API uses anyway, so it is how a user says that another name is such a model.
    return on_azure or temperature == 1 or bool(_REASONING_MODEL.search(lm.model_version))


@contextmanager
def corrected(lm: Any, generation: dict[str, Any]) -> Iterator[None]:
    """For one call of `generate_until`. Other back ends are left alone."""
    with ExitStack() as stack:
        if "chat.async_openai" in lineage(lm):
            from openai import DefaultAsyncHttpxClient  # It takes a second to import.

            # Each call has a new event loop, which the last call's connections cannot use.
            lm.client = lm.client.copy(http_client=DefaultAsyncHttpxClient())
            create = lm.client.chat.completions.create

            async def create_marked(**payload: Any) -> Any:
                return _marked(await create(**payload))

            lm.client.chat.completions.create = create_marked
        elif "simple.openai" in lineage(lm):
            completions = lm.client.chat.completions
            create = completions.create
            stack.enter_context(
                patch.object(completions, "create", lambda **payload: _marked(create(**payload)))
            )
            if generation["temperature"] is not None and _drops_temperature(lm):
                name = _OpaqueName(lm.model_version)
                stack.enter_context(patch.object(lm, "model_version", name))
        yield


def _drops_temperature(lm: Any) -> bool:
    marks = ("o1", "o3") if lm.is_simple else ("o1", "o3", "o4", "gpt-5")
    return "simple.openai" in lineage(lm) and any(mark in str(lm.model_version) for mark in marks)


def _marked(response: Any) -> Any:
    choice = response.choices[0]
    text = choice.message.content or ""
    if choice.finish_reason == "length" and isinstance(text, str):
        choice.message.content = text + CUT_OFF_MARK
    elif choice.finish_reason == "content_filter" or getattr(choice.message, "refusal", None):
        choice.message.content = text  # No text is a failure, but asking again would not help.
    return response
