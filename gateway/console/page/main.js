// Polls the console, hands each part of the page its share, and maps the keyboard.

import { addEntries } from "./activity.js";
import { moveSelection, showWaiting } from "./approvals.js";
import { showGateways } from "./servers.js";
import { api, byId, element, messageOf, showList, takeToken } from "./shared.js";

/** @import { State } from "./shared.js" */

const POLL_MS = 500;

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  a: () => byId("approve", HTMLElement).click(),
  d: () => byId("deny", HTMLElement).click(),
  w: () => byId("widen", HTMLElement).click(),
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  "/": () => byId("filter", HTMLElement).focus(),
};

let after = 0;

async function poll() {
  try {
    /** @type {State} */
    const state = await api("state", { watching: !document.hidden, after });
    after = state.entries.at(-1)?.number ?? after;
    showWaiting(state.waiting);
    addEntries(state.entries);
    showGateways(state.gateways, state.grants);
    const count = state.gateways.length;
    showConnection(`${count} ${count === 1 ? "gateway" : "gateways"} running`, count ? "allow" : "", state.problems);
  } catch (error) {
    showWaiting([]);
    showConnection("not connected", "deny", [messageOf(error)]);
  }
  setTimeout(poll, POLL_MS);
}

/**
 * @param {string} text
 * @param {string} tone
 * @param {string[]} problems
 */
function showConnection(text, tone, problems) {
  const connection = byId("connection", HTMLElement);
  connection.className = `pill push ${tone}`;
  if (connection.textContent !== text) connection.textContent = text;
  showList(byId("problems", HTMLElement), problems, String, (problem) => element("li", "", problem));
}

addEventListener("keydown", (event) => {
  const typing = event.target instanceof HTMLInputElement || byId("grant", HTMLDialogElement).open;
  const shortcut = SHORTCUTS[event.key];
  if (!shortcut || typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  shortcut();
});
// A restarted console's link differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => takeToken() && location.reload());

takeToken();
poll();
