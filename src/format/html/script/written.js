// Reads back the tables that `markup.rs` wrote, so that they sort and grow as the others do.

import { fillSection, rowsOf } from "./tables.js";

/** @typedef {import("./tables.js").Row & { file: string, request?: string }} WrittenRow */

/**
 * @param {HTMLTableRowElement} line
 * @param {import("./data.js").Column[]} columns
 * @returns {WrittenRow}
 */
function readRow(line, columns) {
  const cells = columns.map(([key], at) => {
    const { textContent, className, dataset } = line.cells[at];
    const value = dataset.value === undefined ? null : Number(dataset.value);
    return [key, { text: textContent, value, look: className }];
  });
  const subject = line.cells[columns.length];
  const [name, location] = [...subject.children].map((it) => it.textContent ?? "");
  const { file = "", request } = line.dataset;
  const isDetail = subject.classList.contains("detail");
  return { cells: Object.fromEntries(cells), name, location, file, request, isDetail };
}

/** @param {HTMLElement} section */
function readTable(section) {
  /** @type {import("./data.js").Column[]} */
  const columns = [...section.querySelectorAll("th")]
    .slice(0, -1)
    .map((it) => [it.dataset.key ?? "", it.textContent ?? ""]);
  const text = (/** @type {string} */ tag) => section.querySelector(tag)?.textContent ?? "";
  const rows = [...section.querySelectorAll("tr")].slice(1).map((it) => readRow(it, columns));
  return {
    section,
    key: section.dataset.key ?? "",
    title: text("h2"),
    note: text("p"),
    columns,
    rows,
  };
}

export const writtenTables = [...document.querySelectorAll("section")]
  .filter((section) => section.id.startsWith("table-"))
  .map(readTable);

/**
 * Shows a written table. `pickOf` gives what a click on a row does, if anything.
 *
 * @param {(typeof writtenTables)[number]} table
 * @param {(row: WrittenRow) => (() => void) | undefined} pickOf
 */
export function showWritten(table, pickOf, rows = table.rows) {
  const toRow = (/** @type {WrittenRow} */ row) => ({ ...row, pick: pickOf(row) });
  fillSection(table.section, { ...table, isOfWhole: true, ...rowsOf(rows, toRow) });
}
