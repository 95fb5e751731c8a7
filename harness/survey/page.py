"""The summary's page: each class's activity by date and hour, as images of one pixel per hour."""

import base64
import io
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.image import imsave
from numpy.typing import NDArray

from harness.survey.summary import Activity

MAX_CLASSES = 100
MAX_IMAGES = 600
"""If classes times sites exceed this, only the sum over all sites is drawn."""
MAX_GAP_DAYS = 60
"""A longer period without recordings, such as after a clock was reset to 1970, is shortened."""
SHORTENED_GAP_DAYS = 3
DATE_TICK_COUNT = 5

_SILENT_COLOUR = (1.0, 1.0, 1.0, 1.0)


def render_page(activity: Activity, title: str) -> str:
    """Return a self-contained HTML page. `activity` must have dates and hours."""
    days = _list_days(np.unique(activity.effort["date"]))
    totals = activity.events["event_label"].value_counts().reindex(activity.classes, fill_value=0)
    totals = totals.sort_values(ascending=False, kind="stable")
    efforts: dict[Any, pd.DataFrame] = dict(list(activity.effort.groupby("site")))
    shows_sites = len(efforts) * min(len(totals), MAX_CLASSES) <= MAX_IMAGES
    seconds = {site: _sum_cells(part, days, "recorded_seconds") for site, part in efforts.items()}
    panel_seconds = dict(seconds) if shows_sites else {}
    if len(panel_seconds) != 1:
        panel_seconds = {None: np.sum(list(seconds.values()), axis=0), **panel_seconds}

    events_by_class: dict[Any, pd.DataFrame] = dict(list(activity.events.groupby("event_label")))
    sections = []
    for name, total in totals.head(MAX_CLASSES).items():
        events = events_by_class.get(name, activity.events.head(0))
        events_by_site: dict[Any, pd.DataFrame] = dict([(None, events), *events.groupby("site")])
        counts = {s: _sum_cells(events_by_site.get(s, events.head(0)), days) for s in panel_seconds}
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = {s: 3600 * counts[s] / cells for s, cells in panel_seconds.items()}
        all_rates = np.ravel(list(rates.values()))
        active_rates = all_rates[np.isfinite(all_rates) & (all_rates > 0)]
        # One event in a few recorded seconds would otherwise set the scale.
        max_rate = float(np.quantile(active_rates, 0.98)) if len(active_rates) else 1.0
        panels = [
            {"site": site, "count": int(counts[site].sum()), "image": _encode(rate / max_rate)}
            for site, rate in rates.items()
        ]
        sections.append({"name": name, "count": total, "max_rate": max_rate, "panels": panels})

    tick_indices = np.unique(np.linspace(0, len(days) - 1, DATE_TICK_COUNT).round().astype(int))
    template = (files("harness.survey") / "page.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(template).render(
        title=title,
        clock=activity.clock,
        hours_by_site={site: cells.sum() / 3600 for site, cells in seconds.items()},
        sections=sections,
        omitted_count=len(totals) - len(sections),
        ticks=[
            (100 * (i + 0.5) / len(days), np.datetime64(int(days[i]), "D")) for i in tick_indices
        ],
        has_shortened_gaps=days[-1] - days[0] >= len(days),
        colour_bar=_encode(np.linspace(1e-6, 1, 64)[None]),
    )


def _list_days(recorded_days: NDArray[np.int64]) -> NDArray[np.int64]:
    gaps = np.diff(recorded_days, append=recorded_days[-1] + 1)
    lengths = np.where(gaps > MAX_GAP_DAYS, 1 + SHORTENED_GAP_DAYS, gaps)
    return np.concatenate([d + np.arange(n) for d, n in zip(recorded_days, lengths, strict=True)])


def _sum_cells(
    frame: pd.DataFrame, days: NDArray[np.int64], column: str | None = None
) -> NDArray[np.float64]:
    """Return [24, days]: the sum of `column`, or the number of rows."""
    cells = frame["hour"].to_numpy() * len(days) + np.searchsorted(days, frame["date"].to_numpy())
    weights = frame[column].to_numpy() if column else None
    return np.bincount(cells, weights, 24 * len(days)).astype(np.float64).reshape(24, -1)


def _encode(levels: NDArray[np.float64]) -> str:
    """Return the data URL of `levels` from 0 to 1. NaN is transparent, to show the hatching."""
    pixels = matplotlib.colormaps["YlOrRd"](0.2 + 0.8 * np.minimum(levels, 1))
    pixels[levels == 0] = _SILENT_COLOUR
    buffer = io.BytesIO()
    imsave(buffer, pixels, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
