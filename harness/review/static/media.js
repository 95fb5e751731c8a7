// Loads and caches a candidate's spectrogram and audio under the display settings, and plays it.

import { getElement, sendRequest } from "./common.js";

const MAX_CACHED_RESPONSES = 96;
const cache = new Map();
export const settings = getElement("display").elements;
export const player = new Audio();

function fetchCached(path, { filename, view }, query, decode) {
  const parameters = { filename, start: view.start, end: view.end, ...query };
  const key = JSON.stringify([path, parameters]);
  if (!cache.has(key)) {
    const result = sendRequest(path, parameters).then((response) => response.blob()).then(decode);
    result.catch(() => cache.delete(key));
    cache.set(key, result);
    if (cache.size > MAX_CACHED_RESPONSES) cache.delete(cache.keys().next().value);
  }
  return cache.get(key);
}

/** Return the displayed band in Hz. Settings outside the recording's band give all of it. */
export function getBand({ view }) {
  const nyquist = view.sample_rate / 2;
  const high = Math.min(1000 * settings.high.value || nyquist, nyquist);
  const low = Math.max(1000 * settings.low.value, 0);
  return low < high ? { low, high } : { low: 0, high: nyquist };
}

export const loadImage = (candidate) =>
  fetchCached("spectrogram", candidate, getBand(candidate), (blob) => createImageBitmap(blob));

export const loadAudio = (candidate) =>
  fetchCached("audio", candidate, { slowdown: settings.slowdown.value }, (blob) => blob);

let playCount = 0;

export function stopAudio() {
  playCount += 1;
  player.pause();
}

/** Play the candidate's view from the time `start`, in seconds of the recording. */
export async function playAudio(candidate, start = candidate.view.start) {
  stopAudio();
  const playIndex = playCount;
  const blob = await loadAudio(candidate);
  if (playIndex !== playCount) return;
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(blob);
  player.currentTime = Math.max(0, start - candidate.view.start) * settings.slowdown.value;
  // Browsers reject playback before the first key or click, and when it is interrupted.
  await player.play().catch(() => {});
}
