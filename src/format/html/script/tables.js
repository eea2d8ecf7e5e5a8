// Writes the page's tables and the facts of its summary.

import { isComparison, locationOf, nameOf, schema } from "./data.js";
import { button, byId, element, focusOn, refill } from "./dom.js";
import { formatAmount, percent } from "./format.js";

/**
 * @typedef {{ text: string, value: number | null, look?: string }} Cell `look` is a CSS class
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
 * @property {string} [note]
 * @property {boolean} [isOfWhole] no selection changes the table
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
  return { text: percent(part, whole), value: whole > 0 ? part / whole : null, look: "dim" };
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

/** @type {Map<string, { by: string, isAscending: boolean }>} by section, the order that its reader chose */
const orders = new Map();

/**
 * @param {Row} row
 * @param {Table["columns"]} columns
 */
function drawRow(row, columns) {
  const line = element("tr", row.pick ? "pickable" : "");
  for (const [key, heading] of columns) {
    const cell = row.cells[key] ?? { text: "", value: null };
    const value = cell.value === null ? {} : { value: String(cell.value) };
    const made = line.appendChild(element("td", cell.look, cell.text));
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

/**
 * A first click puts the largest figures first, or the names in order, and a second turns them round.
 *
 * @param {string} id
 * @param {Table["columns"]} columns
 * @param {() => void} redraw
 */
function drawHeadings(id, columns, redraw) {
  const order = orders.get(id);
  const cells = [...columns, ["name", "name"]].map(([key, heading]) => {
    const cell = element("th", key === "name" ? key : "");
    if (heading === "" && key !== "growth") return cell;
    const sorter = button("link", heading || "%", () => {
      orders.set(id, {
        by: key,
        isAscending: order?.by === key ? !order.isAscending : key === "name",
      });
      redraw();
    });
    sorter.dataset.focus = sorter.dataset.by = key;
    if (order?.by === key) cell.ariaSort = order.isAscending ? "ascending" : "descending";
    cell.append(sorter);
    return cell;
  });
  return element("thead", "", element("tr", "", ...cells));
}

/**
 * The table's rows in the order that its reader chose. A detail stays under its row.
 *
 * @param {string} id
 * @param {Table} table
 */
function sortedRows(id, table) {
  const order = orders.get(id);
  if (!order) return table.row;
  /** @type {Row[][]} */
  const groups = [];
  for (let at = 0; at < table.count; at++) {
    const row = table.row(at);
    if (!row.isDetail || !groups.at(-1)?.push(row)) groups.push([row]);
  }
  const valueOf = (/** @type {Row} */ row) => row.cells[order.by]?.value ?? -Number.MAX_VALUE;
  const sign = order.isAscending ? 1 : -1;
  groups.sort(
    ([a], [b]) =>
      sign * (order.by === "name" ? a.name.localeCompare(b.name) : valueOf(a) - valueOf(b)),
  );
  const rows = groups.flat();
  return (/** @type {number} */ at) => rows[at];
}

/**
 * @param {HTMLElement} section
 * @param {Table} table
 */
export function fillSection(section, table, shown = table.first ?? FIRST_ROWS) {
  const [rowAt, rows] = [sortedRows(section.id, table), /** @type {Row[]} */ ([])];
  while (rows.length < table.count) {
    const row = rowAt(rows.length);
    if (rows.length >= shown && !row.isDetail) break;
    rows.push(row);
  }
  const columns = table.columns.filter(([key]) => rows.some(({ cells }) => cells[key]));
  const body = element("tbody");
  for (const row of rows) body.append(drawRow(row, columns));
  const more = button("more", `Show more of ${table.count}`, () => {
    fillSection(section, table, 4 * shown);
    focusOn(section.querySelectorAll("tbody tr")[rows.length] ?? section);
  });
  const headings = drawHeadings(section.id, columns, () => fillSection(section, table, shown));
  const grid = element("table", "", headings, body);
  if (section.id === "table-methods" && !isComparison) grid.id = table.key;
  refill(section, [
    element("h2", "", table.title),
    grid,
    ...(rows.length < table.count ? [more] : []),
    ...(table.note ? [element("p", "dim", table.note)] : []),
  ]);
  section.hidden = table.count === 0;
  section.classList.toggle("whole", table.isOfWhole ?? false);
}

/**
 * Puts these tables in this order, before any others.
 *
 * @param {string[]} keys
 */
export function arrangeTables(keys) {
  byId("tables").prepend(
    ...keys.map((key) => {
      const id = `table-${key}`;
      return document.getElementById(id) ?? Object.assign(element("section"), { id, hidden: true });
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
