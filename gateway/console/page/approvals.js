// The waiting requests, and the buttons that answer the one on show.

import { api, button, byId, element, linesElement, messageOf, report, showList } from "./shared.js";

/** @import { Detail, Scope, Waiting } from "./shared.js" */

/** How long a request is on show before it can be answered, so that a click meant for another cannot land on it. */
export const SETTLE_MS = 700;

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
/**
 * The request that the note was begun for. Enter denies no other.
 * @type {string | undefined}
 */
let noteFor;

/** @param {Waiting[]} latest */
export function showWaiting(latest) {
  const place = Math.max(0, placeOfSelected());
  waiting = latest;
  const count = byId("waiting-count", HTMLElement);
  count.textContent = String(waiting.length);
  count.hidden = waiting.length === 0;
  // Hiding a note that is being typed would hand its letters to the rest of the page.
  const isOpen = waiting.length > 0 || document.activeElement === note;
  byId("approvals", HTMLElement).hidden = !isOpen;
  byId("nothing-waiting", HTMLElement).hidden = isOpen;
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

/** The request that a key would answer now, if any. */
export const answerable = () => (settled ? shown : undefined);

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
  byId("request-title", HTMLElement).textContent = id ? "Loading" : "This request is no longer waiting";
  if (id && id !== noteFor && document.activeElement !== note) note.value = "";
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
  // A space or an Enter would press a button that kept the focus again, for the next request.
  if (document.activeElement instanceof HTMLButtonElement) document.activeElement.blur();
  try {
    await api(`requests/${id}`, answer);
    report(`${verb} ${id}`);
    if (id === noteFor) note.value = "";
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
  if (!scopes[0]) return report("This request can only be approved once");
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
note.onpointerdown = () => {
  noteFor = selected;
};
note.onfocus = (event) => {
  // The window's return to the front also gives a focus event, which chooses no request.
  if (noteFor === undefined || event.relatedTarget) noteFor = selected;
};
note.onblur = () => {
  if (document.activeElement !== note && !note.value) noteFor = undefined;
};
note.onkeydown = (event) => {
  if (event.key === "Escape") note.blur();
  if (event.key !== "Enter" || event.isComposing) return;
  if (noteFor === selected) deny.click();
  else report("The note was begun for another request. To deny this one, press Deny");
};
byId("grant-cancel", HTMLButtonElement).onclick = () => dialog.close();
lines.onscroll = markOverflow;
addEventListener("resize", markOverflow);
// The click or key that brings this window forward was not aimed at a request.
addEventListener("focus", unsettle);
document.addEventListener("visibilitychange", unsettle);
