// The audit stream, its filters, and the timeline of verdicts.

import { button, byId, element, showList } from "./shared.js";

/** @import { Entry } from "./shared.js" */

const MAX_ENTRIES = 1000;
const MAX_ROWS = 200;
const BARS = 60;
/** Seconds for each bar. The timeline takes the first that reaches back to the oldest verdict. */
const BAR_SECONDS = [1, 5, 15, 60, 300, 900, 3600, 86400];
const VERDICTS = ["allow", "escalate", "deny"];

const filter = byId("filter", HTMLInputElement);
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @type {Entry[]} Newest first. */
let entries = [];
/** @type {Set<string>} */
const chosen = new Set();

/** @param {Entry} entry */
const timeOf = (entry) => Date.parse(entry.timestamp) || 0;

/**
 * A forwarded call is logged twice, as `intent` and then `call`, and counts once.
 * @param {Entry} entry
 */
const verdictOf = (entry) => (entry.kind !== "intent" && VERDICTS.includes(entry.verdict) ? entry.verdict : "");

/** @param {Entry[]} latest */
export function addEntries(latest) {
  entries = [...latest, ...entries].sort((a, b) => timeOf(b) - timeOf(a) || b.number - a.number).slice(0, MAX_ENTRIES);
  draw();
}

function draw() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = entries.filter((entry) => {
    if (words.length === 0) return entry.kind !== "intent";
    const text = `${entry.subject} ${entry.line}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  for (const { verdict, count } of chips) {
    count.textContent = String(matching.filter((entry) => verdictOf(entry) === verdict).length);
  }
  const visible = matching.filter((entry) => chosen.size === 0 || chosen.has(verdictOf(entry)));
  const rows = visible.slice(0, MAX_ROWS);
  showList(byId("entries", HTMLElement), rows, ({ number }) => String(number), row);
  const total = `${visible.length} ${visible.length === 1 ? "entry" : "entries"}`;
  byId("entry-count", HTMLElement).textContent =
    rows.length < visible.length ? `newest ${MAX_ROWS} of ${total}` : total;
  drawTimeline(visible.filter(verdictOf));
}

/** @param {Entry} entry */
function row(entry) {
  const verdict = verdictOf(entry);
  const summary = element(
    "summary",
    "",
    element("time", "muted", clock.format(timeOf(entry))),
    element("span", `pill ${verdict}`, verdict || entry.kind),
    element("strong", "", entry.subject),
    element("span", "muted", entry.outcome),
    element("code", "muted", entry.detail),
  );
  return element("details", "", summary, element("pre", "", entry.line || entry.detail));
}

/** @param {Entry[]} decided Newest first. */
function drawTimeline(decided) {
  const oldest = decided.at(-1);
  const age = oldest ? (Date.now() - timeOf(oldest)) / 1000 : 0;
  const step = 1000 * (BAR_SECONDS.find((seconds) => seconds * (BARS - 1) >= age) ?? Math.ceil(age / (BARS - 1)));
  const start = (Math.floor(Date.now() / step) + 1 - BARS) * step;
  /** @type {Entry[][]} */
  const bars = Array.from({ length: BARS }, () => []);
  for (const entry of decided) bars[Math.floor((timeOf(entry) - start) / step)]?.push(entry);
  const tallest = Math.max(3, ...bars.map((bar) => bar.length));
  const elements = bars.map((bar, place) => {
    const made = element("div", "");
    made.title = clock.format(start + place * step);
    for (const verdict of VERDICTS) {
      const count = bar.filter((entry) => entry.verdict === verdict).length;
      if (count === 0) continue;
      made.appendChild(element("div", verdict)).style.height = `${(100 * count) / tallest}%`;
      made.title += `, ${count} ${verdict}`;
    }
    return made;
  });
  byId("timeline", HTMLElement).replaceChildren(...elements);
  const minutes = (BARS * step) / 60000;
  byId("timeline-start", HTMLElement).textContent =
    minutes > 60 ? `${Math.round(minutes / 60)} h ago` : `${minutes} min ago`;
}

const chips = VERDICTS.map((verdict) => {
  const count = element("b", "", "0");
  const toggle = () => {
    if (!chosen.delete(verdict)) chosen.add(verdict);
    chip.ariaPressed = String(chosen.has(verdict));
    draw();
  };
  const chip = button("chip", toggle, element("span", `dot ${verdict}`), verdict, count);
  chip.ariaPressed = "false";
  byId("verdicts", HTMLElement).append(chip);
  return { verdict, count };
});
filter.oninput = draw;
