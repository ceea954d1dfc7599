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
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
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
  };
}

let toastTimer = 0;

/** @type {(...content: (Node | string)[]) => void} */
function toast(...content) {
  byId("toast").replaceChildren(...content);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 6000);
}

/**
 * The answer is a question for the dialog, or a word that all is done.
 * @type {(path: string, fields: URLSearchParams, button: HTMLElement) => Promise<void>}
 */
async function send(path, fields, button) {
  if (document.body.classList.contains("working")) return;
  document.body.classList.add("working");
  button.setAttribute("aria-busy", "true");
  try {
    const answer = parse(await (await fetch(path, { method: "POST", body: fields })).text());
    dialog.close();
    if (answer.firstElementChild instanceof HTMLFormElement) {
      dialog.replaceChildren(answer.firstElementChild);
      dialog.showModal();
    } else {
      toast(...answer.childNodes);
    }
  } catch {
    dialog.close();
    byId("offline").hidden = false;
  } finally {
    document.body.classList.remove("working");
    button.removeAttribute("aria-busy");
  }
}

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
    if (event.key === "Escape") byId("main").focus({ preventScroll: true });
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("search")?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-row]"))];
    const at = rows.findIndex((row) => row.closest("tr, article, .node")?.contains(document.activeElement));
    rows[Math.max(0, at + (event.key === "j" ? 1 : -1))]?.focus();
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
