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
