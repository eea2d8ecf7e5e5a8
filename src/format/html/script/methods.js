// The tables of methods and of the application's lines, and all about one method.

import { graphWeights } from "./boxes.js";
import { NONE, data, locationOf, nameOf, nodeCount, nodeLines, originOf } from "./data.js";
import { SCOPES, parents, shownPlaces } from "./data.js";
import { byId, element, entitle, refill } from "./dom.js";
import { chooseMethod } from "./flame.js";
import { formatAmount, percent } from "./format.js";
import { groupingBy, rank } from "./ranking.js";
import { matchesText } from "./search.js";
import { cached, choice, selectionKey } from "./selection.js";
import { addTo, largestFirst, showsObjects, shownWeights, sumOf } from "./sums.js";
import { about, amountCell, fillSection, rowsOf, shareCell, showTable } from "./tables.js";

/** @typedef {import("./ranking.js").Rank} Rank */

/** By table, the column that it is in order of. */
const orders = { methods: "self", application: "self" };

/**
 * Without a chosen state, a ranking is of `scope`, as in the terminal.
 *
 * @param {"method" | "appLine"} grouping
 * @param {string} scope
 */
const ranked = (grouping, scope) =>
  cached(
    () => [selectionKey(), choice.state, choice.objects],
    () => {
      const weights = shownWeights(scope);
      return { weights, rows: rank(weights, grouping) };
    },
  );

const rankings = { methods: ranked("method", "cpu"), application: ranked("appLine", "active") };

/** @param {string} scope */
function subject(scope) {
  if (showsObjects())
    return `${choice.className || "objects"}, ${data.unit ? "allocated" : "retained"}`;
  return data.unit === "seconds" ? SCOPES[choice.state || scope].text : "samples";
}

/**
 * The method that a line of the application is in.
 *
 * @param {number} line
 */
const methodOfLine = (line) => shownPlaces[groupingBy("appLine").places.indexOf(line)] ?? NONE;

/**
 * @param {"methods" | "application"} key
 * @param {string} title
 */
function drawRanking(key, title) {
  const {
    weights: { unit, whole, hasGc },
    rows,
  } = rankings[key]();
  const figures = (/** @type {Rank} */ row) => ({
    self: hasGc ? Math.max(0, row.own - row.part) : row.own,
    gc: row.part,
    total: row.total,
  });
  const by = /** @type {"self" | "gc" | "total"} */ (orders[key]);
  const kept = rows.filter(({ place }) => matchesText(`${nameOf(place)} ${locationOf(place)}`));
  const isOutside = (/** @type {Rank} */ row) =>
    Number(key === "application" && originOf(row.place) !== "app");
  kept.sort((a, b) => isOutside(a) - isOutside(b) || figures(b)[by] - figures(a)[by]);
  const isOfApp = key === "methods" || rows.some(({ place }) => originOf(place) === "app");
  const sort = (/** @type {string} */ column) => {
    orders[key] = column;
    drawRanking(key, title);
  };
  showTable({
    key,
    title,
    order: { by, keys: ["self", "gc", "total"], sort },
    first: key === "methods" ? 15 : 8,
    ...rowsOf(isOfApp ? kept : [], (row) => {
      const { self, gc, total } = figures(row);
      const method = () => (key === "methods" ? row.place : methodOfLine(row.place));
      return {
        cells: {
          self: amountCell(self, unit),
          self_share: shareCell(self, whole),
          gc: hasGc ? amountCell(gc, unit) : null,
          total: amountCell(total, unit),
          total_share: shareCell(total, whole),
        },
        ...about(row.place),
        isPicked: row.place === choice.method,
        pick: () => chooseMethod(method()),
      };
    }),
  });
}

export function drawMethods() {
  if (data.mode === "heap") return;
  drawRanking("methods", `Methods: ${subject("cpu")}`);
  drawRanking("application", `The application's lines, with their libraries: ${subject("active")}`);
}

/**
 * A method's weight by the caller of its outermost frame, and by the callee and the line of its
 * innermost. Each adds up to its total, recursion or not.
 *
 * @param {number} method
 */
function surroundings(method) {
  const { own } = graphWeights();
  const [outermost, innermost, callee] = [0, 1, 2].map(() => new Int32Array(nodeCount).fill(NONE));
  const [callers, callees, lines] = [0, 1, 2].map(
    () => /** @type {Map<number, number>} */ (new Map()),
  );
  for (let node = 0; node < nodeCount; node++) {
    const up = parents[node];
    const isUnder = up !== NONE && innermost[up] !== NONE;
    if (shownPlaces[node] === method) {
      [outermost[node], innermost[node]] = [isUnder ? outermost[up] : node, node];
    } else if (isUnder) {
      [outermost[node], innermost[node]] = [outermost[up], innermost[up]];
      callee[node] = innermost[up] === up ? shownPlaces[node] : callee[up];
    }
    if (own[node] <= 0 || innermost[node] === NONE) continue;
    addTo(callers, shownPlaces[parents[outermost[node]]] ?? NONE, own[node]);
    addTo(callees, callee[node], own[node]);
    addTo(lines, nodeLines[innermost[node]], own[node]);
  }
  return { callers, callees, lines };
}

export function drawMethod() {
  const { method } = choice;
  byId("method-section").hidden = method === NONE;
  if (method === NONE) return;
  const [{ callers, callees, lines }, { unit, whole }] = [surroundings(method), graphWeights()];
  const total = sumOf(callers.values());
  const figures = `${formatAmount(total, unit)}, ${percent(total, whole) || "0%"}`;
  entitle("method-section", `${nameOf(method)}: ${figures} of the graph`);
  /** @type {(key: string, sums: Map<number, number>, name: (key: number) => object) => Node} */
  const part = (key, sums, name) => {
    const section = Object.assign(element("section"), { id: `method-${key}` });
    fillSection(section, {
      key,
      title: key,
      columns: [
        ["total", "total"],
        ["share", ""],
      ],
      first: 6,
      ...rowsOf(largestFirst(sums), ([it, amount]) => {
        return {
          cells: { total: amountCell(amount, unit), share: shareCell(amount, total) },
          name: "",
          ...name(it),
        };
      }),
    });
    return section;
  };
  const other = (/** @type {string} */ none) => (/** @type {number} */ place) => {
    return place === NONE ? { name: none } : { ...about(place), pick: () => chooseMethod(place) };
  };
  const known = new Map([...lines].filter(() => [...lines.keys()].some((line) => line > 0)));
  refill(byId("method"), [
    part("callers", callers, other("(the top of a stack)")),
    part("callees", callees, other("(itself)")),
    part("lines", known, (line) => ({ name: line > 0 ? locationOf(method, line) : "(no line)" })),
  ]);
}
