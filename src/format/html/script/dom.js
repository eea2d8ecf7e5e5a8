// Makes elements. Text only ever reaches the page as text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * An input, a menu or a button.
 *
 * @param {string} id
 */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {(event: MouseEvent) => void} onClick
 */
export function button(className, text, onClick) {
  return Object.assign(element("button", className, text), { type: "button", onclick: onClick });
}

/**
 * Replaces what is in `parent`. If the focus was on something with a `data-focus`, it goes to the
 * new one with the same.
 *
 * @param {Element} parent
 * @param {Node[]} children
 */
export function refill(parent, children) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && parent.contains(focused) && focused.dataset.focus;
  const all = document.createDocumentFragment();
  children.forEach((child) => all.append(child));
  parent.replaceChildren(all);
  const heir = key && parent.querySelector(`[data-focus="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Gives an element the focus, whether or not Tab can reach it.
 *
 * @param {Element} target
 */
export function focusOn(target) {
  if (!(target instanceof HTMLElement)) return;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/**
 * Scrolls to a section that has just opened, and gives it the focus.
 *
 * @param {string} id
 */
export function goTo(id) {
  byId(id).scrollIntoView({ block: "nearest" });
  focusOn(byId(id));
}

/**
 * If `change` takes away what has the focus, the nearest part of the page around it gets the focus.
 *
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const homes = [];
  for (
    let at = document.activeElement;
    (at = at?.parentElement?.closest("section, #selection") ?? null);

  ) {
    homes.push(at);
  }
  change();
  const focused = document.activeElement;
  if (
    homes.length === 0 ||
    (focused !== document.body && !focused?.matches(":disabled, [hidden], [hidden] *"))
  )
    return;
  focusOn(homes.find((it) => it.isConnected && !it.closest("[hidden]")) ?? byId("selection"));
}

/**
 * @param {string} id
 * @param {[colour: string, text: string][]} entries
 */
export function legend(id, entries) {
  refill(
    byId(id),
    entries.map(([colour, text]) => {
      const key = element("span", "key", text);
      key.style.setProperty("--colour", colour);
      return key;
    }),
  );
}

/**
 * @param {string} id
 * @param {[value: string, text: string][]} options
 */
export function fillMenu(id, options) {
  refill(
    byId(id),
    options.map(([value, text]) => new Option(text, value)),
  );
}

/**
 * @param {string} id
 * @param {string} text
 */
export function entitle(id, text) {
  const heading = byId(id).querySelector("h2");
  if (heading) heading.textContent = text;
}
