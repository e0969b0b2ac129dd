"""Turns the results of `circuits` into the answers, tables and plots of a report."""

from foreknow.circuits.decomposition import Decomposition
from foreknow.circuits.features import NearestFeatures
from foreknow.circuits.lens import PromotedTokens
from foreknow.circuits.result import Circuit
from foreknow.circuits.trace_result import TokenTrace
from foreknow.metrics import Estimate
from foreknow.report import Answer, Table

_ROWS = 10
GIVEN_DIRECTION = "The direction was given. If it was fitted on items of this run, its figures here flatter it."
_ANY_DIRECTION = (
    "Almost any direction moves the log-odds a little, and some components then carry that change. So readers do not "
    "show that the model acts on this direction. The steering test decides that."
)


def circuit_answer(question: str, circuit: Circuit) -> Answer:
    """Say which components were found, and how their test came out."""
    whole = "The projection's gap" if circuit.role == "writes" else "The change in the log-odds"
    total = f"{whole} is {circuit.total:+.3f} on {circuit.n_testing} test prompts."
    patched, ablated = circuit.share(circuit.patching), circuit.share(circuit.ablation)
    if patched is None or ablated is None:
        return Answer(question, "There is no detectable effect to explain.", total)
    names = ", ".join(circuit.top)
    headline = f"Confirmed: {names}." if circuit.verdict == "confirmed" else f"Not confirmed: {names}."
    detail = (
        f"{total} Patching these components gives {patched:.0%} of it, and ablating them takes away {ablated:.0%}. "
        f"Of {len(circuit.patching.controls)} random sets of as many other components, "
        f"{circuit.patching.n_controls_as_large} do as much by patching and "
        f"{circuit.ablation.n_controls_as_large} by ablation."
    )
    for name, test in (("patching", circuit.patching), ("ablation", circuit.ablation)):
        if not test.effect.sign():
            detail += f" Their own effect by {name}, {test.effect:+.3f}, cannot be told from none."
    return Answer(question, headline, detail)


def circuit_cautions(circuit: Circuit) -> list[str]:
    """Say what a list of readers does not show."""
    return [_ANY_DIRECTION] if circuit.role == "reads" and circuit.total.sign() else []


def circuit_table(title: str, circuit: Circuit) -> Table:
    """List the top components, each with its estimated and its real effect."""
    rows = [["component", "attribution", "patched alone", "ablated alone"]]
    for row in circuit.ranking[: len(circuit.top)]:
        rows.append([row.component, f"{row.attribution:+.3f}", f"{row.patched:+.3f}", f"{row.ablated:+.3f}"])
    rows.append(["together", "", f"{circuit.patching.effect:+.3f}", f"{circuit.ablation.effect:+.3f}"])
    note = (
        f"The attribution is a gradient's estimate, on {circuit.n_ranking} prompts. The other columns are real "
        f"effects on {circuit.n_testing} others, where the whole effect is {circuit.total:+.3f}."
    )
    return Table(title, rows, note)


def contribution_table(parts: Decomposition) -> Table:
    """List the largest contributions, and the sum of the rest."""
    ordered = parts.rows()
    terms = [(row.component, row.mean, row.gap) for row in ordered[:_ROWS]]
    if rest := ordered[_ROWS:]:
        gap = None if parts.gap is None else sum(row.size for row in rest)
        terms.append((f"the other {len(rest)}", sum(row.mean for row in rest), gap))
    terms.append(("the projection", parts.mean, parts.gap))
    rows = [["component", "mean", "gap"]]
    for name, mean, gap in terms:
        rows.append([name, f"{mean:+z.3f}", "" if gap is None else f"{gap:+z.3f}"])
    note = (
        f"What each component adds directly to the projection at layer {parts.layer}, on {parts.n_prompts} prompts. "
        f"The parts miss a prompt's projection by at most {parts.largest_error:.1e}. The gap here is over all the "
        "prompts, so it includes any difference between topics, which the search for writers leaves out."
    )
    return Table("Contributions to the projection", rows, note)


def token_table(tokens: PromotedTokens) -> Table:
    """Set the promoted tokens beside the suppressed ones."""
    rows = [["promoted", "logit", "suppressed", "logit"]]
    for up, down in zip(tokens.promoted, tokens.suppressed, strict=True):
        rows.append([repr(up.token), f"{up.logit:+.2f}", repr(down.token), f"{down.logit:+.2f}"])
    note = "The logits that the direction would give if it reached the output unchanged. Later layers may change it."
    return Table("Tokens that the direction promotes", rows, note)


def feature_table(found: NearestFeatures) -> Table:
    """List a sparse autoencoder's nearest features."""
    rows = [["feature", "cosine"], *([str(row.feature), f"{row.cosine:+.3f}"] for row in found.features)]
    note = (
        f"Of {found.n_features} features at {found.hook}. For one random direction in twenty, the nearest feature's "
        f"cosine exceeds {found.chance:.3f} in size."
    )
    return Table("The nearest features of the sparse autoencoder", rows, note)


def position_table(trace: TokenTrace) -> Table:
    """List the AUROC at each position."""
    rows = [["position", "AUROC", "within topics", "items", "trained here"]]
    for row in trace.positions:
        within = row.auroc_within or Estimate(None)
        rows.append([row.name, str(row.auroc), str(within), str(row.n), "yes" if row.trained_here else "no"])
    return Table("AUROC by position", rows, "The template is what stands between the question and the reply.")
