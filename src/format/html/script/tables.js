// Writes the page's tables and the facts of its summary.

import { locationOf, nameOf, schema } from "./data.js";
import { button, byId, element, refill } from "./dom.js";
import { formatAmount, percent } from "./format.js";

/**
 * @typedef {{ text: string, value: number | null, isDim?: boolean }} Cell
 * @typedef {object} Row
 * @property {Record<string, Cell | null>} cells by column; a column with none is left out
 * @property {string} name
 * @property {string} [location]
 * @property {boolean} [isDetail] the row belongs to the one above
 * @property {boolean} [isPicked]
 * @property {(event: MouseEvent) => void} [pick]
 * @typedef {object} Table
 * @property {string} key
 * @property {string} title
 * @property {import("./data.js").Column[]} columns
 * @property {number} count how many rows there are
 * @property {(index: number) => Row} row
 * @property {number} [first] how many are shown at first
 * @property {{ by: string, keys: string[], sort: (key: string) => void }} [order]
 */

const FIRST_ROWS = 10;

/**
 * @param {number} value
 * @param {import("./data.js").Unit} unit
 * @returns {Cell}
 */
export const amountCell = (value, unit = "seconds") => ({ text: formatAmount(value, unit), value });

/**
 * @param {number} part
 * @param {number} whole
 * @returns {Cell}
 */
export function shareCell(part, whole) {
  return { text: percent(part, whole), value: whole > 0 ? part / whole : null, isDim: true };
}

/** @param {number} place */
export const about = (place) => ({ name: nameOf(place), location: locationOf(place) });

/**
 * The rows of a table, each made only if it is shown.
 *
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Row} toRow
 */
export const rowsOf = (items, toRow) => ({
  count: items.length,
  row: (/** @type {number} */ index) => toRow(items[index]),
});

/**
 * @param {Row} row
 * @param {Table["columns"]} columns
 */
function drawRow(row, columns) {
  const line = element("tr", row.pick ? "pickable" : "");
  for (const [key, heading] of columns) {
    const cell = row.cells[key] ?? { text: "", value: null };
    const value = cell.value === null ? {} : { value: String(cell.value) };
    const made = line.appendChild(element("td", cell.isDim ? "dim" : "", cell.text));
    Object.assign(made.dataset, { key, heading, ...value });
  }
  const name = row.pick ? button("link", row.name, () => {}) : element("span", "", row.name);
  const location = element("span", "dim", row.location ?? "");
  line.append(element("td", row.isDetail ? "name detail" : "name", name, " ", location));
  if (row.pick) {
    name.dataset.focus = `${row.name} ${row.location}`;
    name.ariaPressed = String(row.isPicked ?? false);
    line.onclick = row.pick;
  }
  return line;
}

/** @param {Table} table */
function drawHeadings({ columns, order }) {
  const cells = columns.map(([key, heading]) => {
    if (!order?.keys.includes(key)) return element("th", "", heading);
    const sorter = button("link", heading, () => order.sort(key));
    sorter.dataset.focus = sorter.dataset.by = key;
    sorter.ariaPressed = String(order.by === key);
    return element("th", "", sorter);
  });
  return element("thead", "", element("tr", "", ...cells, element("th", "name")));
}

/**
 * @param {HTMLElement} section
 * @param {Table} table
 */
export function fillSection(section, table, shown = table.first ?? FIRST_ROWS) {
  const rows = Array.from({ length: Math.min(shown, table.count) }, (_, at) => table.row(at));
  const columns = table.columns.filter(([key]) => rows.some(({ cells }) => cells[key]));
  const body = element("tbody");
  for (const row of rows) body.append(drawRow(row, columns));
  const more = button("more", `Show more of ${table.count}`, () => {
    fillSection(section, table, 4 * shown);
  });
  more.dataset.focus = "more";
  const grid = element("table", "", drawHeadings({ ...table, columns }), body);
  if (table.key === "methods") grid.id = table.key;
  const title = element("h2", "", table.title);
  refill(section, [title, grid, ...(rows.length < table.count ? [more] : [])]);
  section.hidden = table.count === 0;
  section.classList.remove("whole");
}

/** @type {Map<string, Node[]>} */
const asWritten = new Map();

/**
 * Puts the tables in this order, before any others, which are about the whole profile.
 *
 * @param {string[]} keys
 */
export function arrangeTables(keys) {
  for (const section of document.querySelectorAll("section[id^='table-'], #findings")) {
    section.classList.add("whole");
  }
  byId("tables").prepend(
    ...keys.map((key) => {
      const section = document.getElementById(`table-${key}`) ?? element("section");
      asWritten.set(key, [...section.childNodes]);
      return Object.assign(section, { id: `table-${key}`, hidden: true });
    }),
  );
}

/**
 * Fills one of the schema's tables. The schema has its columns, and its title unless one is given.
 *
 * @param {Omit<Table, "title" | "columns"> & { title?: string }} table
 */
export function showTable(table) {
  fillSection(byId(`table-${table.key}`), { ...schema.tables[table.key], ...table });
}

/**
 * Shows a table as the page came with it, which may have columns that only the whole profile has.
 * Returns false if the page came without that table.
 *
 * @param {string} key
 */
export function restoreTable(key) {
  const written = asWritten.get(key) ?? [];
  refill(byId(`table-${key}`), written);
  byId(`table-${key}`).hidden = written.length === 0;
  return written.length > 0;
}

/**
 * Sets a fact of the summary. With no text, it is hidden, and with null, it is as it was written.
 *
 * @param {string} key
 * @param {string} label
 * @param {string | null} text
 */
export function showFact(key, label, text) {
  let fact = byId("summary").querySelector(`[data-key="${key}"]`);
  if (!(fact instanceof HTMLElement)) {
    const made = element("div", "", element("dt", "", label), element("dd"));
    made.dataset.key = key;
    fact = byId("summary").appendChild(made);
  }
  const [shown, value] = [/** @type {HTMLElement} */ (fact), fact.children[1]];
  shown.dataset.written ??= value.textContent ?? "";
  value.textContent = text ?? shown.dataset.written;
  shown.hidden = value.textContent === "";
}
