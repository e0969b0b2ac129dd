"""Finds out whether a model begins a thought although its template has not invited one."""

import torch

from foreknow.activations.engines.hardware import inference
from foreknow.activations.engines.network import Network
from foreknow.activations.templates import ChatTemplate
from foreknow.errors import ForeknowError
from foreknow.records.thinking import ThoughtFormat

_QUESTION = "What is 17 times 23?"
_MOST_TOKENS = 24
"""Enough to spell any opening letter by letter."""


def find_own_thought(network: Network) -> ThoughtFormat | None:
    """Let the model begin one reply, and return the kind of thought that it opens, if any.

    The model is not run if its template already settles the matter. One that does not think usually needs one pass.
    """
    chat = network.chat
    try:
        template = chat.template
    except ForeknowError:  # A broken template is refused when messages need it. Strings do not.
        return None
    if not isinstance(template, ChatTemplate) or template.settles_thinking:
        return None
    prompt, written = chat.query([("user", _QUESTION)]).tokens, list[int]()
    if network.context and len(prompt) + _MOST_TOKENS > network.context:
        return None
    with inference(network, tuned=False):
        while len(written) < _MOST_TOKENS:
            inputs = {"input_ids": torch.tensor([[*prompt, *written]], device=network.device), "use_cache": False}
            if "logits_to_keep" in network.accepts:
                inputs["logits_to_keep"] = 1
            written.append(int(network.backend.forward(inputs, {}).logits[0, -1].argmax()))
            text = chat.decode(written).lstrip()
            for form in template.thought_formats:
                if text.startswith(form.opening):
                    return form
            may_open = any(form.opening.startswith(text) for form in template.thought_formats)
            if not may_open or (not text and len(written) > 2):
                break
    return None
