// Each gateway's servers: their health, their confinement, and the grants made for them.

import { api, button, byId, element, lineElement, linesElement, messageOf, report, showList } from "./shared.js";

/** @import { Gateway, Grant, Server } from "./shared.js" */

/** @type {Record<string, string>} */
const TONES = { ready: "allow", starting: "escalate", failed: "deny" };

/**
 * @param {Gateway[]} gateways
 * @param {Grant[]} grants
 */
export function showGateways(gateways, grants) {
  const cards = gateways.map((gateway) => ({ key: JSON.stringify(gateway), build: () => gatewayCard(gateway) }));
  if (cards.length === 0) {
    cards.push({ key: "none", build: () => card("Servers", element("p", "empty", "No gateway is running.")) });
  }
  cards.push({ key: JSON.stringify(grants), build: () => grantsCard(grants) });
  showList(
    byId("gateways", HTMLElement),
    cards,
    ({ key }) => key,
    ({ build }) => build(),
  );
}

/**
 * @param {string} title
 * @param {Node[]} body
 */
function card(title, ...body) {
  return element("section", "card", element("header", "", element("h2", "", title)), ...body);
}

/**
 * @param {string} label
 * @param {string} text
 */
const field = (label, text) => lineElement({ style: "field", label, text });

/** @param {Gateway} gateway */
function gatewayCard({ workspace, policy, pid, session, servers }) {
  const facts = [field("workspace", workspace), field("policy", policy), field("session", `${session}, pid ${pid}`)];
  return card("Servers", element("div", "lines", ...facts), ...servers.map(serverRow));
}

/** @param {Server} server */
function serverRow({ name, state, detail, tier, tools, reads, writes, domains, gaps }) {
  const facts = [state, `${tools} ${tools === 1 ? "tool" : "tools"}`];
  if (gaps.length) facts.push(`${gaps.length} ${gaps.length === 1 ? "gap" : "gaps"}`);
  const summary = element(
    "summary",
    "",
    element("span", `dot ${TONES[state] ?? ""}`),
    element("span", "name", element("strong", "", name), element("span", "muted", facts.join(" · "))),
    element("span", `pill push ${tier === "none" ? "deny" : ""}`, tier === "none" ? "unconfined" : tier),
  );
  const warnings = [detail, ...gaps].filter(Boolean).map((text) => lineElement({ style: "warning", label: "", text }));
  const reach = Object.entries({ reads, writes, connects: domains }).filter(([, items]) => items.length > 0);
  const body = element("div", "lines", ...warnings, ...reach.map(([label, items]) => field(label, items.join("\n"))));
  const row = element("details", "item", summary, body);
  row.open = state === "failed";
  return row;
}

/** @param {Grant[]} grants */
function grantsCard(grants) {
  if (grants.length === 0) return card("Grants", element("p", "empty", "None. Every escalation asks you."));
  return card("Grants", ...grants.toSorted((a, b) => a.title.localeCompare(b.title)).map(grantRow));
}

/** @param {Grant} grant */
function grantRow({ id, title, lifetime, scope }) {
  const revoke = () =>
    api(`grants/${id}/revoke`, {}).then(
      () => report(`Revoked ${id}`),
      (error) => report(`Not revoked: ${messageOf(error)}`),
    );
  const name = [element("strong", "", title), element("span", "muted", `${scope.name}, ${lifetime}`)];
  const summary = element("summary", "", element("span", "name", ...name));
  const body = element("div", "lines", linesElement(scope.lines), button("danger", revoke, `Revoke ${id}`));
  return element("details", "item", summary, body);
}
