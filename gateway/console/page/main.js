// Polls the console, and hands each part of the page its share.

import { addEntries } from "./activity.js";
import { showWaiting } from "./approvals.js";
import { onClick, onKey } from "./keyboard.js";
import { showGateways } from "./servers.js";
import { api, byId, element, messageOf, showList, takeToken } from "./shared.js";

/** @import { State } from "./shared.js" */

const POLL_MS = 500;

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

addEventListener("keydown", onKey);
addEventListener("pointerdown", onClick);
// A restarted console's link differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => takeToken() && location.reload());

takeToken();
poll();
