// A candidate's spectrogram, with its box, axes, playhead and dragging.

import { createElement, formatTime } from "./common.js";
import { getBand, loadImage, playAudio, player, settings } from "./media.js";

const PALETTE = [[0, 0, 8], [55, 18, 100], [150, 40, 115], [235, 95, 80], [254, 185, 110], [255, 253, 215]];
const MAX_LEVEL_RANGE = 155; // about 70 dB, so that digital silence does not flatten the rest
const MIN_DRAG_PIXELS = 5;

/** Return RGBA colours by level. With full contrast, the median level is black. */
function buildColourTable(pixels, contrast) {
  const counts = new Uint32Array(256);
  for (let index = 0; index < pixels.length; index += 4) counts[pixels[index]] += 1;
  const findQuantile = (fraction) => {
    let total = 0;
    return counts.findIndex((count) => (total += count) >= (fraction * pixels.length) / 4);
  };
  const peak = findQuantile(0.9995);
  const floor = Math.max(findQuantile(0.02 + 0.48 * contrast) - 20 * (1 - contrast), peak - MAX_LEVEL_RANGE);
  const range = Math.max(30, (peak - floor) * (1 - 0.6 * contrast ** 2));
  const table = new Uint8ClampedArray(1024).fill(255);
  for (let level = 0; level < 256; level += 1) {
    const position = Math.min(Math.max((level - floor) / range, 0), 0.9999) * (PALETTE.length - 1);
    const [from, to] = PALETTE.slice(Math.floor(position));
    table.set(from.map((value, channel) => value + (to[channel] - value) * (position % 1)), 4 * level);
  }
  return new Uint32Array(table.buffer);
}

function listTicks(low, high, maxCount) {
  const power = 10 ** Math.floor(Math.log10((high - low) / maxCount));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= maxCount);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return { values, step };
}

export class Spectrogram {
  constructor(candidate) {
    this.candidate = candidate;
    this.canvas = createElement("canvas");
    this.element = createElement("div", { className: "spectrogram" }, this.canvas);
    /** The candidate's onset and offset, which dragging changes. */
    this.bounds = { onset: candidate.onset, offset: candidate.offset };
    this.box = this.addBox(this.bounds);
    /** The onset and offset of an event that the user has marked but not saved, or null. */
    this.marked = null;
  }

  toPercent(seconds) {
    const { start, end } = this.candidate.view;
    return Math.min(Math.max((100 * (seconds - start)) / (end - start), 0), 100);
  }

  toSeconds(event) {
    const { left, width } = this.canvas.getBoundingClientRect();
    const { start, end } = this.candidate.view;
    const seconds = start + (end - start) * Math.min(Math.max((event.clientX - left) / width, 0), 1);
    return Number(seconds.toFixed(4));
  }

  addBox(bounds, className = "") {
    const box = this.element.appendChild(createElement("div", { className: `box ${className}` }));
    this.moveBox(box, bounds);
    return box;
  }

  moveBox(box, { onset, offset }) {
    box.style.left = `${this.toPercent(onset)}%`;
    box.style.right = `${100 - this.toPercent(offset)}%`;
  }

  async draw() {
    this.element.querySelector(".message")?.remove();
    const message = this.element.appendChild(createElement("div", { className: "message" }, "Loading…"));
    try {
      const image = await loadImage(this.candidate);
      if (!message.parentNode) return; // a later call has replaced this one
      const context = Object.assign(this.canvas, { width: image.width, height: image.height })
        .getContext("2d", { willReadFrequently: true });
      context.drawImage(image, 0, 0);
      const imageData = context.getImageData(0, 0, image.width, image.height);
      const table = buildColourTable(imageData.data, Number(settings.contrast.value));
      const colours = new Uint32Array(imageData.data.buffer);
      for (let index = 0; index < colours.length; index += 1) colours[index] = table[imageData.data[4 * index]];
      context.putImageData(imageData, 0, 0);
      message.remove();
    } catch (error) {
      message.textContent = error.message;
    }
  }

  drawAxes() {
    for (const tick of this.element.querySelectorAll(".tick")) tick.remove();
    const addTick = (axis, text) => this.element.appendChild(createElement("span", { className: `tick ${axis}` }, text));
    const { start, end } = this.candidate.view;
    const times = listTicks(start, end, Math.max(2, this.element.clientWidth / 80));
    const decimals = Math.max(0, -Math.floor(Math.log10(times.step)));
    for (const time of times.values) addTick("time", formatTime(time, decimals)).style.left = `${this.toPercent(time)}%`;
    const { low, high } = getBand(this.candidate);
    for (const hertz of listTicks(low, high, 8).values) {
      const text = `${Number((hertz / 1000).toFixed(4))} kHz`;
      addTick("frequency", text).style.bottom = `${(100 * (hertz - low)) / (high - low)}%`;
    }
  }

  /** Show the playback position while this spectrogram is on the page, and play from a click. */
  followPlayback() {
    const playhead = this.element.appendChild(createElement("div", { className: "playhead" }));
    const update = () => {
      playhead.hidden = player.paused;
      playhead.style.left = `${this.toPercent(this.candidate.view.start + player.currentTime / settings.slowdown.value)}%`;
      if (this.element.isConnected) requestAnimationFrame(update);
    };
    update();
    this.element.onclick = (event) => this.isDragging || playAudio(this.candidate, this.toSeconds(event));
  }

  /** Dragging a handle moves that bound. Dragging elsewhere marks an event, and calls `onMark`. */
  enableDragging(onMark) {
    const { element } = this;
    element.classList.add("editable");
    for (const name of ["onset", "offset"]) this.box.append(createElement("div", { className: `handle ${name}` }));
    element.onpointerup = element.onpointercancel = () => (element.onpointermove = null);
    element.onpointerdown = (down) => {
      const fixedBound = { "handle onset": "offset", "handle offset": "onset" }[down.target.className];
      const anchor = fixedBound ? this.bounds[fixedBound] : this.toSeconds(down);
      this.isDragging = false;
      element.setPointerCapture(down.pointerId);
      element.onpointermove = (move) => {
        this.isDragging ||= Math.abs(move.clientX - down.clientX) >= MIN_DRAG_PIXELS;
        const time = this.toSeconds(move);
        if (!this.isDragging || time === anchor) return;
        const bounds = { onset: Math.min(anchor, time), offset: Math.max(anchor, time) };
        if (fixedBound) return this.moveBox(this.box, (this.bounds = bounds));
        element.querySelector(".marked")?.remove();
        this.addBox((this.marked = bounds), "marked");
        onMark();
      };
    };
  }
}
