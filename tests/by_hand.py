"""What the manual says each call does, written with nothing but transformers and forward hooks.

It takes one prompt at a time, keeps no cache, and uses none of foreknow's code.
"""

from contextlib import ExitStack

import numpy as np
import torch


class ByHand:
    def __init__(self, module, tokenizer):
        self.module, self.tokenizer = module, tokenizer

    def capture(self, prompts, layers, site="residual", positions="last", interventions=()):
        rows = []
        for row, prompt in enumerate(prompts):
            _, seen = self.forward(prompt, row, interventions)
            span = self.span(prompt, positions)
            tokens = list(range(len(self.encoded(prompt).input_ids)))[span]
            tokens = [token for token in tokens if token or len(tokens) == 1]
            rows.append([seen[layer, site][tokens].mean(dim=0).numpy() for layer in layers])
        return np.array(rows)

    def score(self, prompts, options, interventions=()):
        scores = np.zeros((len(prompts), len(options)))
        for row, prompt in enumerate(prompts):
            for column, option in enumerate(options):
                tokens = self.tokenizer.encode(option, add_special_tokens=False)
                logprobs, _ = self.forward(prompt, row, interventions, tokens)
                scores[row, column] = logprobs[-len(tokens) - 1 : -1][range(len(tokens)), tokens].sum()
        return scores

    def generate(self, prompts, count, interventions=()):
        replies = []
        for row, prompt in enumerate(prompts):
            tokens = []
            while len(tokens) < count and self.tokenizer.eos_token_id not in tokens:
                logprobs, _ = self.forward(prompt, row, interventions, tokens)
                tokens.append(int(logprobs[-1].argmax()))
            replies.append(tokens)
        return replies

    def forward(self, prompt, row, interventions, following=()):
        """The log-probabilities at every token, and what left each site."""
        seen = {}

        def hook_at(layer, site):
            def hook(_module, _inputs, output):
                hidden = output[0] if isinstance(output, tuple) else output
                for intervention in interventions:
                    if layer in intervention.layers and intervention.direction.site == site:
                        change(hidden[0, self.span(prompt, intervention.positions)], intervention, row, layer)
                seen[layer, site] = hidden[0].clone()

            return hook

        with ExitStack() as hooks, torch.no_grad():
            for layer, block in enumerate(self.module.model.layers):
                for site, part in {"attention": block.self_attn, "mlp": block.mlp, "residual": block}.items():
                    hooks.enter_context(part.register_forward_hook(hook_at(layer, site)))
            tokens = torch.tensor([[*self.encoded(prompt).input_ids, *following]])
            return self.module(tokens, use_cache=False).logits[0].log_softmax(dim=-1), seen

    def text(self, prompt):
        if isinstance(prompt, str):
            return prompt
        return self.tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)

    def encoded(self, prompt):
        special = isinstance(prompt, str)
        return self.tokenizer(self.text(prompt), add_special_tokens=special, return_offsets_mapping=True)

    def span(self, prompt, positions):
        offsets = self.encoded(prompt).offset_mapping
        length = len(offsets)
        if isinstance(positions, int):
            return slice(positions % length, positions % length + 1)
        first, last = 0, length - 1
        if not isinstance(prompt, str):
            start = self.text(prompt).rindex(prompt[-1]["content"])
            end = start + len(prompt[-1]["content"])
            first, *_, last = (n for n, (left, right) in enumerate(offsets) if left < end and right > start)
        return {
            "last": slice(length - 1, length),
            "question": slice(first, last + 1),
            "question_end": slice(last, last + 1),
            "from_question": slice(first, length),
            "all": slice(None),
        }[positions]


def change(hidden, intervention, row, layer):
    direction = intervention.direction
    unit = torch.from_numpy(direction.vector)
    if intervention.mode != "add":
        hidden -= torch.outer(hidden @ unit, unit)
    if intervention.mode in ("add", "clamp"):
        dose = intervention.dose if np.ndim(intervention.dose) == 0 else intervention.dose[row]
        hidden += dose * direction.spread * unit
    if intervention.mode == "patch":
        source = torch.as_tensor(intervention.source, dtype=torch.float32)
        source = source[row] if source.ndim > 1 else source
        source = source[intervention.layers.index(layer)] if source.ndim > 1 else source
        hidden += (source @ unit) * unit
