"""The settings of a hosted model, and the form in which a run may store them.

A key can hide in a URL's path or in any extra field. So a run stores only what is known to be
harmless, and a hash in place of everything else.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import SplitResult, urlsplit

from pydantic import Field, JsonValue, field_validator

from foreknow.config.sections import Count, Natural, Positive, SettingsGroup

_HASH = re.compile(r"hidden-[0-9a-f]{16}")
_HARMLESS_PATH_STEP = re.compile(r"|v\d{1,2}(beta|alpha)?\d?|api|openai|inference|engines|compatible-mode|completions")
_HARMLESS_FIELDS = frozenset(
    [
        *("temperature", "top_p", "top_k", "min_p", "seed", "max_tokens", "max_completion_tokens"),
        *("frequency_penalty", "presence_penalty", "repetition_penalty", "service_tier", "verbosity"),
        *("reasoning_effort", "reasoning", "effort", "thinking", "type", "budget_tokens"),
        *("chat_template_kwargs", "enable_thinking", "enabled"),
    ]
)


class ApiConfig(SettingsGroup):
    """What the settings of every OpenAI-compatible API have in common."""

    url: str | None
    seconds: float
    retries: int

    @property
    def shown_url(self) -> str | None:
        """The URL as files and messages show it, with a hash in place of each unusual step of its path."""
        if self.url is None:
            return None
        parts = self._parts
        steps = [step if _HARMLESS_PATH_STEP.fullmatch(step) else _hashed(step) for step in parts.path.split("/")]
        return f"{parts.scheme}://{parts.netloc}{'/'.join(steps)}"

    @property
    def is_openai(self) -> bool:
        """Whether the URL is OpenAI's own API, over HTTPS."""
        host = self._parts.hostname or ""
        return self._parts.scheme == "https" and f".{host}".endswith(".api.openai.com")

    @property
    def holds_hashes(self) -> bool:
        """Whether these settings were read back from a run, which stored a hash for some of them."""
        return any(_HASH.fullmatch(text) for text in self.possible_secrets())

    def possible_secrets(self) -> list[str]:
        """List the texts that are never stored, which must also be cut out of the server's error messages."""
        return [step for step in self._parts.path.split("/") if not _HARMLESS_PATH_STEP.fullmatch(step)]

    @property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url or "")


class EndpointConfig(ApiConfig):
    """How to reach a model behind an OpenAI-compatible API."""

    url: str | None = Field(None, repr=False, description="The API's base URL, which usually ends in /v1.")
    seconds: Positive = Field(120.0, description="How long to wait for one reply.")
    retries: Natural = Field(6, description="How often a request is repeated after a time-out or a server's error.")
    concurrency: Count = Field(4, description="How many requests are sent at once.")
    reply_tokens: Count = Field(256, description="The lowest token limit that a reply is given.")
    extra: dict[str, JsonValue] = Field(
        default={}, repr=False, description="More fields for each request, such as {reasoning_effort: none}."
    )

    @field_validator("url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        return checked_url(url, "FOREKNOW_API_KEY")

    def possible_secrets(self) -> list[str]:
        """List the unusual steps of the URL's path, and the texts in the extra fields that are not known."""
        return [*super().possible_secrets(), *_unknown_texts(self.extra)]

    def to_json(self) -> dict[str, Any]:
        """Return the settings as a run stores them, with a hash in place of anything that could be a key."""
        return self.model_dump(mode="json") | {"url": self.shown_url, "extra": _stored_fields(self.extra)}


def checked_url(url: str | None, key_variable: str) -> str | None:
    """Refuse a URL that is not an API's base. No message may quote any part of it, as that could be a password."""
    if url is None:
        return None
    if re.search(r"[@?#]", url):
        raise ValueError(f"the URL may hold no user name, password or query. Put the key in {key_variable}")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("give the API's base URL, such as http://localhost:8000/v1")
    return url


def _hashed(value: Any) -> str:
    if isinstance(value, str) and _HASH.fullmatch(value):
        return value
    digest = hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
    return f"hidden-{digest[:16]}"


def _stored_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for name, value in fields.items():
        if name not in _HARMLESS_FIELDS or isinstance(value, list):
            stored[name] = _hashed(value)
        elif isinstance(value, Mapping):
            stored[name] = _stored_fields(value)
        else:
            stored[name] = value
    return stored


def _unknown_texts(value: Any, is_harmless: bool = True) -> Iterator[str]:
    """Yield every text inside the fields that `_stored_fields` would hash."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _unknown_texts(inner, is_harmless and name in _HARMLESS_FIELDS)
    elif isinstance(value, list):
        for inner in value:
            yield from _unknown_texts(inner, is_harmless=False)
    elif isinstance(value, str) and not is_harmless:
        yield value
