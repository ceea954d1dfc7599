// Keeps the page live, and sends its actions. All HTML comes from the server, escaped.

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const dialog = /** @type {HTMLDialogElement} */ (byId("dialog"));

/** @type {(html: string) => HTMLElement} */
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;

/** @type {(node: Node) => string} */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? node.id) : ""}`;

/**
 * Makes `old` like `fresh` and keeps the nodes that stay, so that focus, selection and scrolling do too.
 * @type {(old: Node, fresh: Node) => void}
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    const isSetHere = name === "open" || (name === "aria-busy" && old.matches("button"));
    if (!fresh.hasAttribute(name) && !isSetHere) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/** @type {(old: Element, fresh: Element) => void} */
function morphChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of old.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node]);
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = spare.get(keyOf(node))?.shift();
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @type {() => HTMLElement[]} */
const rows = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-row]"))];

/** @type {(element: Element | null) => Element | null | undefined} */
const rowOf = (element) => element?.closest("tr, article, .node");

/**
 * What had the focus last outside the dialog, and in which row.
 * @type {{element: HTMLElement, row: number} | undefined}
 */
let place;

document.addEventListener("focusin", ({ target }) => {
  if (!(target instanceof HTMLElement) || dialog.contains(target)) return;
  place = { element: target, row: rows().findIndex((row) => rowOf(row) === rowOf(target)) };
});

/**
 * If what had the focus is gone, as a row is after its drift was rejected, the row that follows gets it.
 * @type {() => void}
 */
function keepFocus() {
  if (!place || dialog.open || place.element.isConnected || document.activeElement !== document.body) return;
  const all = rows();
  (all[Math.min(place.row, all.length - 1)] ?? byId("main")).focus({ preventScroll: true });
}

/** @type {EventSource | undefined} */
let stream;

/**
 * A browser allows six connections to one server, so only a page that is seen has one.
 * @type {() => void}
 */
function follow() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`live${location.search}`);
  stream.onerror = () => {
    byId("offline").hidden = false;
  };
  stream.onmessage = (event) => {
    const focused = document.activeElement;
    byId("offline").hidden = true;
    morphChildren(byId("live"), parse(event.data));
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    keepFocus();
  };
}

let toastTimer = 0;

/** @type {(...content: (Node | string)[]) => void} */
function toast(...content) {
  byId("toast").replaceChildren(...content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 8000);
}

/** Counts the clicks on actions, so that only the latest one's question is shown. */
let latestAsk = 0;
/** The ticket of the question in the dialog, from its confirmation until that is answered. */
let confirmed = "";

/**
 * The answer is a question for the dialog, or a word on what was done.
 * @type {(path: string, fields: URLSearchParams, button: HTMLElement) => Promise<void>}
 */
async function send(path, fields, button) {
  if (button.hasAttribute("aria-busy")) return;
  const ask = path === "ask" ? ++latestAsk : latestAsk;
  const ticket = fields.get("ticket") ?? "";
  confirmed = ticket;
  button.setAttribute("aria-busy", "true");
  const slow = setTimeout(() => toast("Working on it…"), 700);
  try {
    const answer = parse(await (await fetch(path, { method: "POST", body: fields })).text());
    byId("toast").replaceChildren();
    if (ticket && confirmed === ticket) {
      confirmed = "";
      dialog.close();
    }
    if (!(answer.firstElementChild instanceof HTMLFormElement)) {
      toast(...answer.childNodes);
    } else if (ask === latestAsk) {
      dialog.replaceChildren(answer.firstElementChild);
      if (!dialog.open) dialog.showModal();
    }
  } catch {
    dialog.close();
    byId("offline").hidden = false;
  } finally {
    clearTimeout(slow);
    button.removeAttribute("aria-busy");
  }
}

// Closing the dialog before its action is done ends that action.
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  if (confirmed) void fetch("cancel", { method: "POST", body: new URLSearchParams({ ticket: confirmed }) });
  confirmed = "";
  keepFocus();
});

document.addEventListener("click", (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  const { action, copy } = button?.dataset ?? {};
  if (button && action) {
    void send("ask", new URLSearchParams(/** @type {Record<string, string>} */ ({ ...button.dataset })), button);
  } else if (button && copy) {
    void navigator.clipboard.writeText(copy).then(() => {
      button.textContent = "Copied";
    });
  }
});

dialog.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (!(button instanceof HTMLButtonElement && button.form && button.name)) return;
  event.preventDefault();
  const fields = [...new FormData(button.form, button)].map(([name, value]) => [name, String(value)]);
  void send("confirm", new URLSearchParams(fields), button);
});

let searchTimer = 0;

document.addEventListener("input", (event) => {
  if (!(event.target instanceof HTMLInputElement && event.target.id === "search")) return;
  const address = new URL(location.href);
  address.searchParams.set("search", event.target.value);
  address.searchParams.delete("page");
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => {
    history.replaceState(null, "", address);
    follow();
  }, 80);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key !== "Escape") return;
    // Chromium would empty the box.
    event.preventDefault();
    byId("main").focus({ preventScroll: true });
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("search")?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const at = rows().findIndex((row) => rowOf(row)?.contains(document.activeElement));
    rows()[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
  } else if (event.key === "Enter" && event.target instanceof HTMLTableCellElement) {
    event.preventDefault();
    /** @type {HTMLElement | null | undefined} */ (rowOf(event.target)?.querySelector("a, button:enabled"))?.click();
  }
});

for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    const node = target instanceof Element ? target.closest("[data-node]")?.getAttribute("data-node") : null;
    for (const edge of document.querySelectorAll("[data-ends]")) {
      edge.classList.toggle(
        "aside",
        Boolean(node) &&
          !edge
            .getAttribute("data-ends")
            ?.split(" ")
            .includes(node ?? ""),
      );
    }
  });
}

document.addEventListener("visibilitychange", follow);
// Or leaving the page would show as a lost connection.
window.addEventListener("beforeunload", () => stream?.close());
window.addEventListener("pageshow", follow);
