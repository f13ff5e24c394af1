// The waiting requests, and the buttons that answer the one on show.

import { api, button, byId, element, linesElement, messageOf, report, showList } from "./shared.js";

/** @import { Detail, Scope, Waiting } from "./shared.js" */

/** How long a request is on show before it can be answered, so that a click meant for another cannot land on it. */
const SETTLE_MS = 700;

const list = byId("waiting", HTMLElement);
const lines = byId("request-lines", HTMLElement);
const note = byId("note", HTMLInputElement);
const dialog = byId("grant", HTMLDialogElement);
const approve = byId("approve", HTMLButtonElement);
const widen = byId("widen", HTMLButtonElement);
const deny = byId("deny", HTMLButtonElement);

/** @type {Waiting[]} */
let waiting = [];
/** @type {string | undefined} */
let selected;
/** @type {Detail | undefined} */
let shown;
let settled = false;
let settleTimer = 0;

/** @param {Waiting[]} latest */
export function showWaiting(latest) {
  const place = Math.max(0, placeOfSelected());
  waiting = latest;
  const count = byId("waiting-count", HTMLElement);
  count.textContent = String(waiting.length);
  count.hidden = waiting.length === 0;
  byId("approvals", HTMLElement).hidden = waiting.length === 0;
  byId("nothing-waiting", HTMLElement).hidden = waiting.length > 0;
  document.title = waiting.length ? `(${waiting.length}) ic-gateway` : "ic-gateway";
  if (placeOfSelected() < 0) select((waiting[place] ?? waiting.at(-1))?.id);
  drawList();
}

/** @param {number} step */
export function moveSelection(step) {
  const next = waiting[placeOfSelected() + step];
  if (next) select(next.id);
  list.children[placeOfSelected()]?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

const placeOfSelected = () => waiting.findIndex(({ id }) => id === selected);

function drawList() {
  showList(list, waiting, ({ id }) => id, listItem);
  waiting.forEach(({ id, expiresAt }, place) => {
    const item = list.children[place];
    const seconds = Math.max(0, Math.round((Date.parse(expiresAt) - Date.now()) / 1000));
    const left = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`;
    item?.querySelector(".left")?.replaceChildren(left);
    item?.firstElementChild?.setAttribute("aria-current", String(id === selected));
  });
}

/** @param {Waiting} request */
function listItem({ id, title, subject }) {
  const meta = element("span", "meta muted", element("code", "", id), element("span", "left"));
  const parts = [element("strong", "", title), element("code", "muted", subject), meta];
  return element(
    "li",
    "",
    button("", () => select(id), ...parts),
  );
}

/** @param {string | undefined} id */
async function select(id) {
  if (id === selected) return;
  selected = id;
  shown = undefined;
  unsettle();
  lines.replaceChildren();
  byId("request-title", HTMLElement).textContent = "Loading";
  // A note that is still being typed keeps the focus, so that its letters are not taken for shortcuts.
  note.value = "";
  drawList();
  if (id === undefined) return;
  try {
    /** @type {Detail} */
    const detail = await api(`requests/${id}`);
    if (selected !== id) return;
    shown = detail;
    byId("request-title", HTMLElement).replaceChildren(element("span", "", detail.title), element("code", "muted", id));
    lines.replaceChildren(linesElement(detail.lines));
    lines.scrollTop = 0;
    markOverflow();
    unsettle();
  } catch (error) {
    report(messageOf(error));
    if (selected === id) selected = undefined;
  }
}

function unsettle() {
  /** @param {boolean} ready */
  const set = (ready) => {
    settled = ready;
    for (const control of [approve, widen, deny]) control.ariaDisabled = String(!ready);
  };
  set(false);
  clearTimeout(settleTimer);
  if (shown) settleTimer = setTimeout(() => set(true), SETTLE_MS);
}

/**
 * Runs `action` on the request on show. An early try starts the wait again, which keeps out a held key.
 * A shortcut pressed further down the page only brings the request back into view.
 * @param {(detail: Detail) => void} action
 */
function whenSettled(action) {
  return () => {
    const scrolledAway = lines.getBoundingClientRect().bottom < 120;
    if (scrolledAway) scrollTo(0, 0);
    if (shown && settled && !scrolledAway) action(shown);
    else unsettle();
  };
}

function markOverflow() {
  byId("more-below", HTMLElement).hidden = lines.scrollTop + lines.clientHeight >= lines.scrollHeight - 12;
}

/**
 * @param {string} id
 * @param {unknown} answer
 * @param {string} verb
 */
async function send(id, answer, verb) {
  unsettle();
  try {
    await api(`requests/${id}`, answer);
    report(`${verb} ${id}`);
    showWaiting(waiting.filter((request) => request.id !== id));
  } catch (error) {
    report(`Not answered: ${messageOf(error)}`);
  }
}

/**
 * The dialog keeps its own request, so that it never passes to another if that one closes.
 * @param {Detail} detail
 */
function offerGrant({ id, scopes }) {
  if (!scopes[0]) return report("This call can only be approved once");
  const choices = scopes.map((scope) => button("chip", () => choose(scope), scope.name));
  /** @param {Scope} scope */
  const choose = (scope) => {
    choices.forEach((choice, place) => {
      choice.ariaPressed = String(scopes[place] === scope);
    });
    byId("grant-lines", HTMLElement).replaceChildren(linesElement(scope.lines));
    for (const lifetime of ["session", "always"]) {
      byId(`grant-${lifetime}`, HTMLButtonElement).onclick = () => {
        dialog.close();
        send(id, { grant: { lifetime, reach: scope.reach } }, "Granted");
      };
    }
  };
  byId("reaches", HTMLElement).replaceChildren(...choices);
  choose(scopes[0]);
  dialog.showModal();
}

approve.onclick = whenSettled(({ id }) => send(id, "approve", "Approved"));
deny.onclick = whenSettled(({ id }) => send(id, { deny: { note: note.value } }, "Denied"));
widen.onclick = whenSettled(offerGrant);
note.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) deny.click();
};
byId("grant-cancel", HTMLButtonElement).onclick = () => dialog.close();
lines.onscroll = markOverflow;
addEventListener("resize", markOverflow);
// The click or key that brings this window forward was not aimed at a request.
addEventListener("focus", unsettle);
document.addEventListener("visibilitychange", unsettle);
