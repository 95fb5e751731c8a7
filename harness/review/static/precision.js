// The plot and the table of the view "Check".

import { createElement, getElement } from "./common.js";

const PLOT = { left: 45, right: 425, top: 10, bottom: 225 };
const formatPercent = (value) => `${Math.round(100 * value)}%`;
const formatRate = (value) => Number(value.toPrecision(2)).toLocaleString("en");

function drawPlot(estimates) {
  const plot = getElement("plot");
  plot.replaceChildren();
  const addShape = (tag, attributes, text = "") => {
    const shape = plot.appendChild(document.createElementNS(plot.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
  };
  const thresholds = estimates.map((estimate) => estimate.threshold);
  const [low, high] = [Math.min(0, ...thresholds), Math.max(1, ...thresholds)];
  const toX = (threshold) => PLOT.left + ((PLOT.right - PLOT.left) * (threshold - low)) / (high - low);
  const toY = (precision) => PLOT.bottom + (PLOT.top - PLOT.bottom) * precision;
  for (const fraction of [0, 0.25, 0.5, 0.75, 1]) {
    const [threshold, y] = [low + fraction * (high - low), toY(fraction)];
    addShape("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y });
    addShape("text", { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" }, formatPercent(fraction));
    addShape("text", { x: toX(threshold), y: PLOT.bottom + 18, "text-anchor": "middle" }, Number(threshold.toFixed(2)));
  }
  addShape("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 38, "text-anchor": "middle" }, "Threshold");
  const known = estimates.filter((estimate) => estimate.precision !== null);
  const listPoints = (key) => known.map((estimate) => [toX(estimate.threshold), toY(estimate[key])]);
  addShape("polygon", { points: [...listPoints("precision_low"), ...listPoints("precision_high").reverse()].join(" ") });
  addShape("polyline", { points: listPoints("precision").join(" ") });
  for (const [cx, cy] of listPoints("precision")) addShape("circle", { cx, cy, r: 3.5 });
}

/** Show `estimates`. `saveThreshold` is null if there is no model to save a threshold in. */
export function showPrecision(estimates, savedThreshold, saveThreshold) {
  drawPlot(estimates);
  const rows = estimates.map((estimate) => {
    const isKnown = estimate.precision !== null;
    const isSaved = estimate.threshold === savedThreshold;
    const interval = `${formatPercent(estimate.precision_low)} to ${formatPercent(estimate.precision_high)}`;
    const button = createElement("button",
      { disabled: !isKnown || isSaved, onclick: () => saveThreshold(estimate.threshold) }, isSaved ? "Saved" : "Use");
    const cells = [
      String(estimate.threshold),
      estimate.detection_count.toLocaleString("en"),
      String(estimate.checked_count),
      isKnown ? `${formatPercent(estimate.precision)} (${interval})` : "not yet known",
      isKnown ? formatRate(estimate.false_alarms_per_hour) : "",
      saveThreshold ? button : "",
    ];
    return createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell)));
  });
  getElement("estimates").replaceChildren(...rows);
  getElement("threshold-hint").textContent = saveThreshold
    ? `The model's threshold for this class is ${savedThreshold}. “Use” saves another. Learning resets it.`
    : "Keep the detections whose confidence exceeds the threshold that you choose.";
}
