// Requests to the server, and element creation. Users' text only ever becomes text nodes.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export async function sendRequest(path, query = {}, options = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer. Start `harness review` again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const getJson = async (path, query) => (await sendRequest(path, query)).json();

export const postJson = async (path, body = {}) =>
  (await sendRequest(path, {}, { method: "POST", body: JSON.stringify(body) })).json();

/** Format `seconds` as m:ss or h:mm:ss, with `decimals` digits after the point. */
export function formatTime(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded - 60 * minutes).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}
