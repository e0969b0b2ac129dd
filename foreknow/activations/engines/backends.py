"""The back ends, which run one forward pass with taps: plain hooks, nnsight and TransformerLens.

A *site* is one output of one block, and a *tap* is a function that sees it and may replace it.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from foreknow.activations.engines.sites import Contribution, find_contribution
from foreknow.activations.requests import Site
from foreknow.errors import ForeknowError
from foreknow.records.direction import SITES

Tap = Callable[[torch.Tensor], torch.Tensor | None]
"""A function that is given a site's output, and returns a replacement for it or None."""
Taps = Mapping[Site, Tap]


class _Finished(Exception):
    """Ends a pass after the last tap."""


def in_order(sites: Iterable[Site]) -> list[Site]:
    """Sort sites as a forward pass reaches them."""
    return sorted(sites, key=lambda site: (site.layer, SITES.index(site.kind)))


def _apply(tap: Tap, output: Any) -> Any:
    """Apply a tap to a module's output, which may be a tuple that starts with the hidden states."""
    if isinstance(output, torch.Tensor):
        return tap(output)
    changed = tap(output[0])
    return None if changed is None else (changed, *output[1:])


def _at_scale(tap: Tap, scale: float, output: torch.Tensor) -> torch.Tensor | None:
    added = output * scale
    changed = tap(added)
    return None if changed is None else output + (changed - added) / scale


def find_blocks(module: Any) -> str:
    """Return the path of the list of transformer blocks."""
    count = getattr(module.config.get_text_config(), "num_hidden_layers", None)
    inside = set(module.get_decoder().modules())
    lists = {
        name: child
        for name, child in module.named_modules()
        if isinstance(child, torch.nn.ModuleList) and child in inside
    }
    for name, child in lists.items():
        if len(child) == count:
            return name
    raise ForeknowError(f"Cannot find the blocks of {type(module).__name__}. Use a decoder-only causal LM.")


class Hooks:
    """The default back end, which puts torch's forward hooks on the Hugging Face model."""

    name = "hooks"
    native = True
    """Whether the model's own attention and linear layers run, so that foreknow can tune them."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self._blocks = find_blocks(module)

    def path(self, site: Site) -> str:
        """Return the dotted path of the module that gives a site's output."""
        block = f"{self._blocks}.{site.layer}"
        return block if site.kind == "residual" else f"{block}.{self._contribution(site).child}"

    def _contribution(self, site: Site) -> Contribution:
        return find_contribution(self.module.get_submodule(self.path(Site(site.layer))), site.kind)

    def _scaled(self, taps: Taps) -> Taps:
        """Let each tap see a sublayer's output at the scale at which it is added to the residual stream."""
        scaled = dict(taps)
        for site, tap in taps.items():
            if site.kind != "residual" and (scale := self._contribution(site).scale) != 1:
                scaled[site] = partial(_at_scale, tap, scale)
        return scaled

    def forward(self, inputs: dict[str, Any], taps: Taps, stop_early: bool = False) -> Any:
        """Run one pass with these taps, and return the model's output.

        With `stop_early` the pass ends after the last tap, and None is returned.
        """
        last = in_order(taps)[-1] if stop_early else None
        taps = self._scaled(taps)

        def hook(site: Site, output: Any) -> Any:
            changed = _apply(taps[site], output)
            if site == last:
                raise _Finished
            return changed

        with ExitStack() as stack:
            self._attach(stack, {site: partial(hook, site) for site in taps})
            try:
                return self.module(**inputs)
            except _Finished:
                return None

    def _attach(self, stack: ExitStack, hooks: Mapping[Site, Callable[[Any], Any]]) -> None:
        for site, hook in hooks.items():
            target = self.module.get_submodule(self.path(site))
            stack.enter_context(target.register_forward_hook(lambda _m, _i, out, hook=hook: hook(out)))


class Nnsight(Hooks):
    """The back end that runs each pass as one nnsight trace."""

    name = "nnsight"

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper._module)
        self.wrapper = wrapper

    def _envoy(self, site: Site) -> Any:
        envoy = self.wrapper
        for step in self.path(site).split("."):
            envoy = envoy[int(step)] if step.isdigit() else getattr(envoy, step)
        return envoy

    def forward(self, inputs: dict[str, Any], taps: Taps, stop_early: bool = False) -> Any:
        """Run one pass with these taps, as `Hooks.forward` does."""
        taps = self._scaled(taps)
        steps = [(self._envoy(site), taps[site]) for site in in_order(taps)]
        outputs: list[Any] = []
        wrapper = self.wrapper
        with wrapper.trace(**inputs) as tracer:
            for envoy, tap in steps:
                changed = _apply(tap, envoy.output)
                if changed is not None:
                    envoy.output = changed
            if stop_early:
                tracer.stop()
            outputs.append(wrapper.output)
        return None if stop_early else outputs[0]


class TransformerLens(Hooks):
    """The back end that uses a TransformerBridge's hook points, which it wires into the Hugging Face model."""

    name = "transformer-lens"
    native = False

    def __init__(self, bridge: Any) -> None:
        self.module = bridge.original_model
        self.bridge = bridge

    def _scaled(self, taps: Taps) -> Taps:
        return taps  # Its hook points already lie where a sublayer's output is added.

    def _attach(self, stack: ExitStack, hooks: Mapping[Site, Callable[[Any], Any]]) -> None:
        points = {"residual": "hook_resid_post", "attention": "hook_attn_out", "mlp": "hook_mlp_out"}
        named = [
            (f"blocks.{site.layer}.{points[site.kind]}", lambda value, hook, ours=ours: ours(value))
            for site, ours in hooks.items()
        ]
        stack.enter_context(self.bridge.hooks(fwd_hooks=named))
