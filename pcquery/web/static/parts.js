// A part is an element that the server fills. `data-src` is its address, and `data-on` names the events after
// which it loads again. The server escapes all text, so its HTML is the only HTML that is ever put in.

import { request } from "./requests.js";

const shown = new WeakMap(); // the HTML that each part has
const latest = new WeakMap(); // the last request for each part
const CONTROLS = "button, input:not([type=hidden]), select, summary, a";

/** Show a sentence at the end of an element, in place of the one before. */
export function say(place, sentence, isError = true) {
  place.querySelector(":scope > .said")?.remove();
  if (!sentence) return;
  const line = Object.assign(document.createElement("p"), { textContent: sentence });
  line.className = `said ${isError ? "warning" : "good"}`;
  line.role = isError ? "alert" : "status";
  place.append(line);
  if (place.matches("form, .actions")) line.scrollIntoView({ block: "nearest" });
}

/** Put HTML into a part, and tell whether it is new. The focus and what was unfolded stay. */
export function fill(part, html) {
  say(part, "");
  if (shown.get(part) === html) return false;
  shown.set(part, html);
  const focused = part.contains(document.activeElement) && document.activeElement;
  const isAlike = (control) => control.name === focused.name && control.tagName === focused.tagName;
  const alike = () => [...part.querySelectorAll(CONTROLS)].filter(isAlike);
  const place = focused ? alike().indexOf(focused) : -1;
  const unfolded = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const sideways = part.querySelector(".scroll")?.scrollLeft;
  part.innerHTML = html.trim();
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  for (const line of part.querySelectorAll("[data-hang]")) line.style.setProperty("--hang", `${line.dataset.hang}ch`);
  part.querySelector(".scroll")?.scrollTo({ left: sideways });
  if (place >= 0) (alike()[place] ?? alike().at(-1))?.focus({ preventScroll: true });
  part.querySelectorAll("[data-src]").forEach((inner) => load(inner));
  return true;
}

/** Load a part, from a new address if one is given. An answer that a later request has overtaken is dropped. */
export async function load(part, address = part.dataset.src) {
  part.dataset.src = address;
  const pending = request(address).then((response) => response.text());
  latest.set(part, pending);
  part.ariaBusy = "true";
  try {
    const html = await pending;
    if (latest.get(part) === pending) fill(part, html);
  } catch (error) {
    if (latest.get(part) === pending) say(part, error.message);
  }
  if (latest.get(part) === pending) part.ariaBusy = "false";
}

export function loadAll(selector) {
  return Promise.all([...document.querySelectorAll(selector)].map((part) => load(part)));
}

export const after = (event) => loadAll(`[data-on~=${event}]`);
