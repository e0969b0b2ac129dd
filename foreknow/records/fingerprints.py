"""Comparing the fingerprints that directions, probes and runs keep of their model.

A fingerprint is one hash for each name in `PARTS`, joined by `-`. It may end early, and then it says nothing
about the later parts. An empty fingerprint says nothing at all, so it fits every model.
"""

PARTS = ("weights", "weights or buffers", "configuration", "tokenizer", "chat template")


def model_difference(first: str, second: str) -> str | None:
    """Name the first part in which two fingerprints differ, such as "tokenizer", or return None."""
    if not first or not second:
        return None
    for name, ours, theirs in zip(PARTS, first.split("-"), second.split("-"), strict=False):
        if ours != theirs:
            return name
    return None


def same_model(first: str, second: str) -> bool:
    """Tell whether two fingerprints can belong to one model. Use this in place of `==`."""
    return model_difference(first, second) is None
