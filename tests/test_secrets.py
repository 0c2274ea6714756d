import pytest

from mmad_tasks import secrets
from mmad_tasks.core.responses import failure, storable


@pytest.fixture(autouse=True)
def no_known_keys(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


@pytest.mark.parametrize(
    "text",
    [
        "model=m,api_key={},timeout=3",
        "OPENAI_API_KEY={}",
        "{{'output_path': 'out', 'token': '{}'}}",
        '{{"Authorization": "Bearer {}"}}',
        "base_url=https://me:{}@example.com/v1",
        "https://example.com/v1?key={}&alt=json",
    ],
)
def test_a_key_is_hidden_by_its_place(text):
    assert secrets.redact(text.format("abc")) == text.format("[REDACTED]")


def test_other_text_is_left_alone():
    text = "max_new_tokens=16,base_url=http://localhost:8000/v1,tokenizer=a/b Token Usage: 5"
    assert secrets.redact(text) == text


def test_a_known_key_is_hidden_anywhere_and_a_placeholder_is_not(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "AIza0123456789abcdefgh")
    secrets.remember(["--model_args", "api_key=anything"])
    assert secrets.without_known_keys("Not anything.") == "Not anything."
    assert secrets.without_known_keys("AIza0123456789abcdefgh is bad") == "[REDACTED] is bad"
    assert secrets.without_known_keys("Bad: AIza0123456789abc") == "Bad: [REDACTED]"


@pytest.mark.parametrize("key", ["Pa55@w0rd&XyZ(12345678)", "sk-0123456789abcdef\r\n"])
def test_a_key_of_any_shape_is_hidden(key):
    secrets.remember(["--model_args", f"model=m,api_key={key},timeout=3"])
    assert secrets.redact(f"Bad header {key.strip()}.") == "Bad header [REDACTED]."


def test_a_key_that_is_a_word_is_hidden_in_an_error_but_not_in_a_reply():
    secrets.remember({"api_key": "supersecret"})
    assert failure("401: supersecret is wrong").reply == "401: [REDACTED] is wrong"
    assert storable("supersecret") == "supersecret"
