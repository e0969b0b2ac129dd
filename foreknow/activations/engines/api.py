"""Reaches an OpenAI-compatible API with its key, and keeps that key out of everything else."""

import os
import re
from typing import Any

from foreknow.config.endpoint import ApiConfig
from foreknow.errors import ForeknowError, first_line, import_extra

_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
_NO_KEY = "none"
_SHORTEST_SECRET = 8
"""Local servers take placeholders such as `x`, which must not be cut out of replies."""


class Api:
    """An API's address and key.

    Args:
        settings: Where it is, and how patiently to ask.
        variable: The environment variable that holds the key. OPENAI_API_KEY is used for OpenAI's own host alone.
    """

    def __init__(self, settings: ApiConfig, variable: str) -> None:
        self.openai = import_extra("openai", "endpoint")
        self._settings = settings
        openai_key = os.environ.get("OPENAI_API_KEY") if settings.is_openai else None
        self._key = (os.environ.get(variable) or openai_key or _NO_KEY).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ForeknowError(f"The API key holds a line break or a non-ASCII character. Set {variable} again.")

    def new_client(self) -> Any:
        """Make a client. It backs off and retries on time-outs, 408, 409, 429 and 5xx, and obeys Retry-After."""
        settings = self._settings
        hooks = [] if settings.is_openai else [_drop_openai_headers]
        return self.openai.OpenAI(
            base_url=settings.url,
            api_key=self._key,
            default_headers={"Authorization": f"Bearer {self._key}"},
            timeout=settings.seconds,
            max_retries=settings.retries,
            http_client=self.openai.DefaultHttpxClient(event_hooks={"request": hooks}),
        )

    def failure(self, problem: str, fix: str) -> ForeknowError:
        """Make the error for a failed request, with every possible secret cut out of the server's message.

        Secrets are cut word by word, as a server may quote only the token out of a header's `Bearer TOKEN`.
        """
        secrets = {word for text in (self._key, *self._settings.possible_secrets()) for word in text.split()}
        for secret in sorted(secrets - {_NO_KEY}, key=len, reverse=True):
            pattern = re.escape(secret)
            if len(secret) < _SHORTEST_SECRET:
                pattern = rf"(?<!\w){pattern}(?!\w)"
            problem = re.sub(pattern, "[key]", problem)
        shown = first_line(Exception(problem))
        return ForeknowError(
            f"{self._settings.shown_url} failed: {shown}. {fix}. Finished parts are kept; a rerun resumes."
        )

    def redacted(self, text: str) -> str:
        """Cut the API key out of a reply. Nothing else is cut, since a reply is the model's own text."""
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text


def _drop_openai_headers(request: Any) -> None:
    """Remove the headers that the client adds from the environment, such as a project, which are meant for OpenAI."""
    for name in set(request.headers) - _PLAIN_HEADERS - {"authorization"}:
        del request.headers[name]
