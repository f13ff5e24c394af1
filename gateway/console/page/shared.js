// The API's types, the one way to call it, and the one way to build elements. Text only ever becomes text nodes.

/**
 * @typedef {{style: string, label: string, text: string}} Line
 * @typedef {{reach: string, name: string, lines: Line[]}} Scope
 * @typedef {{id: string, title: string, subject: string, expiresAt: string}} Waiting
 * @typedef {{id: string, title: string, lines: Line[], scopes: Scope[]}} Detail
 * @typedef {{id: string, title: string, lifetime: string, scope: Scope}} Grant
 * @typedef {{name: string, state: string, detail: string, tier: string, tools: number, reads: string[],
 *   writes: string[], domains: string[], gaps: string[]}} Server
 * @typedef {{session: string, pid: number, workspace: string, policy: string, servers: Server[]}} Gateway
 * @typedef {{number: number, timestamp: string, kind: string, verdict: string, subject: string, outcome: string,
 *   detail: string, line: string}} Entry
 * @typedef {{waiting: Waiting[], grants: Grant[], gateways: Gateway[], entries: Entry[], problems: string[]}} State
 */

/** Moves the token from the address bar to this tab's storage. Returns whether there was one. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  return Boolean(token);
}

/**
 * Posts `body`, or gets if there is none. Rejects with the console's own words.
 * @template T
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<T>}
 */
export async function api(path, body) {
  const response = await fetch(`/api/${path}`, {
    method: body === undefined ? "GET" : "POST",
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The console has stopped. Run `ic-gateway console` and open the link that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no #${id}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {() => void} onClick
 * @param {(Node | string)[]} children
 */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** @param {Line} line */
export function lineElement({ style, label, text }) {
  return element("div", `line ${style}`, element("span", "label", label), element("span", "text", text));
}

/** @param {Line[]} lines */
export function linesElement(lines) {
  const holder = element("div", "");
  for (const line of lines) holder.append(lineElement(line));
  return holder;
}

/**
 * Makes `parent` show `items`, keeping the element of each one that it shows already, and with it the focus.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} build
 */
export function showList(parent, items, keyOf, build) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  /** @type {Map<string, HTMLElement>} */
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (child instanceof HTMLElement && wanted.has(child.dataset.key ?? "")) kept.set(child.dataset.key ?? "", child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  for (const [key, item] of wanted) {
    const child = kept.get(key) ?? build(item);
    child.dataset.key = key;
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Says how the last action ended.
 * @param {string} text
 */
export function report(text) {
  byId("result", HTMLElement).textContent = text;
}
