"""Counts the prompts that reach a local model."""

from foreknow.activations.engines.torch_engine import TorchEngine


def prompts_sent(monkeypatch):
    """A list that grows by the text of each prompt from now on."""
    sent = []

    def watch(name):
        call = getattr(TorchEngine, name)

        def watched(engine, queries, *rest):
            sent.extend(map(engine.text_of, queries))
            return call(engine, queries, *rest)

        monkeypatch.setattr(TorchEngine, name, watched)

    watch("respond")
    watch("grid")
    return sent
