"""A quick start for the solver, when the items do not much outnumber the features.

Under a penalty that is the same for every feature, the best weights are a combination of the items. A step can
then use the items' inner products, which all folds share, and never touch the features. A fold that scales each
feature by itself has a slightly uneven penalty, which a few rounds through the features correct.

The solver goes on from this start until its own test is met, so an error here costs time and not accuracy.
"""

from array_api_compat import array_namespace, device

from foreknow.probes.descent import TOLERANCE, Array, LogLoss, Spectrum, dot, worth_dropping

_ROUNDS = (1e-3, 1e-5, TOLERANCE / 2)
"""The tolerance of each round. It is no use solving more finely than the next correction will disturb."""
_MOST_STEPS = 100
_ITEMS_PER_REGRESSION = 30


def repays(items: int, width: int, regressions: int) -> bool:
    """Tell whether the items' inner products save more work than they cost."""
    return items <= min(1.25 * width, _ITEMS_PER_REGRESSION * regressions)


class Span:
    """Features split into their leading directions, and the inner products of what remains of the items.

    A regression is then a coefficient `a` for each item's remainder, and a coefficient `c` for each leading
    direction and for the intercept. The split also keeps a few huge features from drowning the rest in rounding.
    """

    def __init__(self, x: Array, spectrum: Spectrum):
        self.xp = xp = array_namespace(x)
        self.x, self.vectors = x, spectrum.vectors
        projected = x @ spectrum.vectors
        self.remainder = x - projected @ spectrum.vectors.T
        self.gram = self.remainder @ self.remainder.T
        self.leading = xp.concat([projected, xp.ones_like(x[:, :1])], axis=1)
        one = xp.ones_like(spectrum.values[:1])
        self.values = xp.concat([spectrum.values, one])
        self.penalised = xp.concat([xp.ones_like(spectrum.values), 0 * one])
        # Taking the remainder to be as stiff as the last leading direction needs fewer steps than taking its mean.
        self.stiffness = xp.min(spectrum.values)

    def start(self, loss: LogLoss, penalty: Array, even: bool) -> tuple[Array, Array, Array]:
        """Return weights, intercepts and logits near the optimum. `even` says that all features share a penalty."""
        xp = self.xp
        level = xp.mean(penalty, axis=1, keepdims=True)
        # The rounds would diverge on a feature whose penalty is far from the level. The solver finishes those.
        unevenness = (level / penalty).clip(0.5, 1.7)
        a, c = xp.zeros_like(loss.halves), loss.base_log_odds() * (1 - self.penalised)
        z, length = c @ self.leading.T, xp.zeros_like(level)
        for tolerance in _ROUNDS[-1:] if even else _ROUNDS:
            a, c, length = self._descend(loss, level, (a, c, length), z, tolerance)
            w = a @ self.remainder
            w += c[:, :-1] @ self.vectors.T
            w *= unevenness
            z = w @ self.x.T + c[:, -1:]
        return w, c[:, -1:], z

    def _descend(
        self, loss: LogLoss, level: Array, start: tuple[Array, ...], z: Array, tolerance: float
    ) -> tuple[Array, ...]:
        """Improve `a`, `c` and their penalty term `length` by preconditioned conjugate gradients, from logits `z`.

        Names that end in `_g` hold the product of an `_a` with the inner products. The arguments are overwritten.
        """
        xp, (a, c, length) = self.xp, start
        found = tuple(xp.empty_like(part) for part in start)
        active = xp.arange(len(a), device=device(a))
        step_a, step_g, step_c = xp.zeros_like(a), xp.zeros_like(a), xp.zeros_like(c)
        old_g, old_c, old_gain = xp.zeros_like(a), xp.zeros_like(c), xp.ones_like(level)
        going = old_gain > 0
        for steps_left in reversed(range(_MOST_STEPS)):
            error, curve = loss.derivatives(z)
            mass, penalty = loss.total(curve) + 1e-6, level * self.penalised
            grad_a, grad_c = level * a, penalty * c + error @ self.leading
            grad_a += error
            grad_g = grad_a @ self.gram.T
            # The preconditioner is measured in units of the remainder's curvature, so it leaves `grad_a` as it is.
            unit = mass * self.stiffness + level
            new_c = grad_c * unit / (mass * self.values + penalty)
            gain = dot(xp, grad_a, grad_g) + dot(xp, grad_c, new_c)
            # A regression that has just met the tolerance takes one more step, as its gradient is already paid for.
            allowed = unit * (tolerance * xp.abs(length) + 1e-8)
            stepping = going & (gain > allowed / 10)
            going = stepping & (gain > allowed) & (steps_left > 0)
            beta = ((gain - dot(xp, grad_a, old_g) - dot(xp, grad_c, old_c)) / old_gain).clip(0, None)
            beta = xp.where(stepping, beta, 0.0)
            for step, new in ((step_a, grad_a), (step_g, grad_g), (step_c, new_c)):
                step *= beta
                step -= new
            old_g, old_c, old_gain = grad_g, new_c, xp.where(going, gain, 1.0)
            step_z, pull = step_c @ self.leading.T, penalty * step_c
            step_z += step_g
            linear = level * dot(xp, a, step_g) + dot(xp, c, pull)
            quadratic = level * dot(xp, step_a, step_g) + dot(xp, step_c, pull)
            size = xp.where(stepping, loss.step_size(z, (error, curve), step_z, linear, quadratic), 0.0)
            for value, step in ((a, step_a), (c, step_c), (z, step_z)):
                value += size * step
            length = length + size * (2 * linear + size * quadratic)
            if worth_dropping(going):
                for whole, part in zip(found, (a, c, length), strict=True):
                    whole[active] = part
                if not going.any():
                    break
                rows = going[:, 0]
                active, a, c, length, z, loss = (part[rows] for part in (active, a, c, length, z, loss))
                level, step_a, step_g, step_c = (part[rows] for part in (level, step_a, step_g, step_c))
                old_g, old_c, old_gain, going = (part[rows] for part in (old_g, old_c, old_gain, going))
        return found
