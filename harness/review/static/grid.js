// The grid view: many candidates, whose verdicts are saved together.

import { createElement, formatTime, getElement } from "./common.js";
import { playAudio } from "./media.js";
import { Spectrogram } from "./spectrogram.js";

const NEXT_VERDICT = { "": "yes", yes: "no", no: "" };

export class Grid {
  constructor(candidates) {
    this.tiles = candidates.map((candidate) => this.createTile(candidate));
    getElement("tiles").replaceChildren(...this.tiles.map((tile) => tile.element));
    this.setAll("");
  }

  createTile(candidate) {
    const tile = { candidate, spectrogram: new Spectrogram(candidate) };
    const switchVerdict = () => this.setVerdict(tile, NEXT_VERDICT[tile.verdict]);
    const location = `${formatTime(candidate.onset, 0)} in ${candidate.filename}`;
    tile.spectrogram.element.onclick = switchVerdict;
    tile.button = createElement("button", { onclick: switchVerdict });
    const footer = createElement("footer", {},
      createElement("button", { onclick: () => playAudio(candidate) }, "Play"),
      createElement("span", { className: "muted", title: location }, location),
      tile.button);
    tile.element = createElement("div", {}, tile.spectrogram.element, footer);
    return tile;
  }

  setVerdict(tile, verdict) {
    tile.verdict = tile.button.className = verdict;
    tile.button.textContent = verdict || "undecided";
    tile.element.className = `tile ${verdict}`;
    const count = this.listVerdicts().length;
    getElement("save-grid").disabled = !count;
    getElement("save-grid").firstElementChild.textContent = `Save ${count} verdict${count === 1 ? "" : "s"}`;
  }

  setAll(verdict) {
    for (const tile of this.tiles) this.setVerdict(tile, verdict);
  }

  listVerdicts() {
    return this.tiles.filter((tile) => tile.verdict).map(({ candidate, verdict }) => ({ ...candidate, verdict }));
  }

  draw() {
    for (const tile of this.tiles) tile.spectrogram.draw();
  }
}
