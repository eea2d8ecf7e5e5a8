// The tables of classes and their lines, the account of RSS, and the tree of holders.

import { rootBox } from "./boxes.js";
import { data, nameOf, schema } from "./data.js";
import { button, byId, element, legend, refill } from "./dom.js";
import { counted, formatAmount, percent } from "./format.js";
import { rank } from "./ranking.js";
import { choice, choose, selectionKey } from "./selection.js";
import { classNamed, objectWeights, sumOf } from "./sums.js";
import { about, amountCell, restoreTable, rowsOf, shareCell } from "./tables.js";
import { showFact, showTable } from "./tables.js";

const MOST_BRANCHES = 30;
/** A holder with this share of the heap is open at first. */
const OPEN_SHARE = 0.2;

const verb = data.unit === null ? "retained" : "allocated";

/** @param {string} name */
function chooseClass(name) {
  const className = name === choice.className ? "" : name;
  choose({ className, objects: data.unit !== null, zoom: [] });
}

/**
 * @param {number} size
 * @param {number} count
 * @param {number} whole
 */
const sizeCells = (size, count, whole) => ({
  size: data.objectUnit === "bytes" ? amountCell(size, "bytes") : null,
  share: shareCell(size, whole),
  objects: amountCell(count, "objects"),
});

function drawClasses() {
  const { classes } = objectWeights();
  const whole = sumOf(classes.map(({ size }) => size));
  const rows = [...classes.entries()].filter(([, { count }]) => count > 0);
  showTable({
    key: "classes",
    ...rowsOf(
      rows.sort((a, b) => b[1].size - a[1].size),
      ([index, { size, count }]) => ({
        cells: sizeCells(size, count, whole),
        name: classNamed(index),
        isPicked: classNamed(index) === choice.className,
        pick: () => chooseClass(classNamed(index)),
      }),
    ),
  });
}

/** The table as it was written has the ages. Its classes become buttons. */
function restoreClasses() {
  if (data.mode !== "retained" || !restoreTable("classes")) return false;
  for (const row of byId("table-classes").querySelectorAll("tbody tr:not(.pickable)")) {
    const name = row.querySelector(".name span");
    const text = name?.textContent ?? "";
    name?.replaceWith(button("link", text, () => {}));
    Object.assign(row, { className: "pickable", onclick: () => chooseClass(text) });
  }
  return true;
}

function drawSites() {
  const weights = objectWeights();
  const rows = data.mode === "heap" ? [] : rank(weights, "codeLine").filter((row) => row.own > 0);
  showTable({
    key: "sites",
    title: schema.tables.sites.title + (choice.className && ` of ${choice.className}`),
    ...rowsOf(rows, (row) => ({
      cells: {
        ...sizeCells(row.own, row.part, weights.whole),
        total: amountCell(row.total, weights.unit),
      },
      ...about(row.place),
    })),
  });
}

export function drawObjects() {
  if (data.objectUnit === null) return;
  const [{ whole, part, unit }, isWhole] = [objectWeights(), selectionKey() === ""];
  const size = unit === "bytes" ? `${formatAmount(whole, unit)} in ` : "";
  const label = verb === "retained" ? "Retained" : "Allocated";
  showFact(verb, label, isWhole ? null : size + counted(sumOf(part), "object"));
  if (!(isWhole && restoreClasses())) drawClasses();
  if (!(isWhole && data.mode === "retained" && restoreTable("sites"))) drawSites();
}

export function drawAccount() {
  const rss = sumOf(data.memory.map(([, bytes]) => bytes));
  const parts = data.memory
    .map(([what, bytes], index) => {
      return {
        text: `${formatAmount(bytes, "bytes")} ${what}`,
        bytes,
        colour: schema.origins[index] ?? "blocked",
      };
    })
    .filter(({ bytes }) => bytes > 0)
    .sort((a, b) => b.bytes - a.bytes);
  byId("account-section").hidden = rss === 0;
  legend(
    "account-legend",
    parts.map(({ colour, text }) => [`var(--${colour})`, text]),
  );
  refill(
    byId("account"),
    parts.map(({ text, bytes, colour }) => {
      const part = Object.assign(element("i"), { title: text });
      part.style.cssText = `flex: ${bytes / rss}; background: var(--${colour})`;
      return part;
    }),
  );
}

/**
 * The branches under a holder. Each branch makes its children when it is first opened.
 *
 * @param {import("./boxes.js").Box} holder
 * @returns {HTMLElement[]}
 */
function branches(holder, shown = MOST_BRANCHES) {
  const whole = rootBox().weight;
  /** @type {HTMLElement[]} */
  const all = holder.children.slice(0, shown).map((box) => {
    const size = element("b", "", formatAmount(box.weight, "bytes"));
    const text = [
      size,
      element("span", "dim", ` ${percent(box.weight, whole)} `),
      nameOf(box.place),
    ];
    if (box.children.length === 0) return element("div", "leaf", ...text);
    const branch = element("details", "", element("summary", "", ...text));
    const fill = () => branch.children.length > 1 || branch.append(...branches(box));
    branch.ontoggle = fill;
    branch.open = box.weight >= OPEN_SHARE * whole && box.path.length < MOST_BRANCHES;
    if (branch.open) fill();
    return branch;
  });
  if (holder.children.length <= shown) return all;
  const more = button("more", `Show more of ${holder.children.length}`, () => {
    more.replaceWith(...branches(holder, 4 * shown).slice(shown));
  });
  return [...all, more];
}

export function drawHolders() {
  byId("holders-section").hidden = data.mode !== "heap" || choice.inverted;
  if (!byId("holders-section").hidden) refill(byId("holder-tree"), branches(rootBox()));
}
