"""Plots of a run's training, from the content of results.json."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from harness.report.figures import literal_text, shorten_name
from harness.report.tables import Results

MAX_CURVES = 10


def _collect_trainings(results: Results) -> dict[str, dict[str, Any]]:
    """Return each training run once, by its display name."""
    models = [model for row in results["rows"] for model in row["trainings"]]
    return {training["label"]: training for model in models for training in model}


@literal_text
def create_learning_figure(results: Results) -> Figure:
    """Plot the training loss and the validation score. Runs outside a sweep come first."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    trainings = sorted(_collect_trainings(results).values(), key=lambda run: bool(run["swept"]))
    lines, names = [], []
    for training in trainings[:MAX_CURVES]:
        validations = training["log"]
        curve = training.get("curve") or validations
        steps, losses = ([point[key] for point in curve] for key in ("step", "loss"))
        lines += loss_axes.plot(steps, losses, marker="." if len(curve) < 20 else "", linewidth=1)
        scores = [validation[f"select_{training['best']}"] for validation in validations]
        score_axes.plot([validation["step"] for validation in validations], scores, ".-")
        # Matplotlib omits a legend label that starts with "_".
        names.append(f" {shorten_name(training['label'])}")
    loss_axes.set(xlabel="Step", ylabel="Training loss")
    score_axes.set(xlabel="Step", ylabel="Score on select", xlim=loss_axes.get_xlim())
    figure.legend(lines, names, loc="outside right upper", fontsize=8, frameon=False)
    return figure


@literal_text
def create_sweep_figure(results: Results) -> Figure | None:
    """Plot the score on `select` against each swept value, or return None without a sweep."""
    sweeps: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for training in _collect_trainings(results).values():
        for key, value in training["swept"].items():
            sweeps[key][str(value)].append(training["select_score"])
    if not sweeps:
        return None
    figure = Figure(figsize=(11, 3), layout="constrained")
    panels = figure.subplots(1, len(sweeps), sharey=True, squeeze=False)[0]
    for axes, (key, by_value) in zip(panels, sweeps.items(), strict=True):
        for position, scores in enumerate(by_value.values()):
            axes.plot([position] * len(scores), scores, "o", color="C0", alpha=0.4)
        axes.plot([fmean(scores) for scores in by_value.values()], "_-", color="black")
        axes.set_xticks(range(len(by_value)), [shorten_name(value, 20) for value in by_value])
        axes.set_xlabel(shorten_name(key))
    panels[0].set_ylabel("Score on select")
    return figure
