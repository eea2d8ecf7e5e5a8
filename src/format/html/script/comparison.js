// The tables of a comparison, which were written for each state. They can be searched and clicked.

import { NONE, data, nameOf, shownPlaces } from "./data.js";
import { button } from "./dom.js";
import { chooseMethod } from "./flame.js";
import { matchesText } from "./search.js";
import { choice } from "./selection.js";

const comparisonRows = () => document.querySelectorAll("[data-scope] tbody tr");

export function connectComparison() {
  const methods = [...new Set(shownPlaces)];
  const byName = Map.groupBy(methods, nameOf);
  for (const row of comparisonRows()) {
    const name = row.querySelector(".name span");
    const method = byName.get(name?.textContent ?? "")?.[0] ?? NONE;
    if (method === NONE) continue;
    name?.replaceWith(button("link", nameOf(method), () => {}));
    Object.assign(row, { className: "pickable", onclick: () => chooseMethod(method) });
  }
}

export function drawComparison() {
  for (const part of document.querySelectorAll("[data-scope]")) {
    part.toggleAttribute(
      "hidden",
      part.getAttribute("data-scope") !== (choice.state || data.scopes[0]),
    );
  }
  for (const row of comparisonRows()) {
    row.toggleAttribute("hidden", !matchesText(row.querySelector(".name")?.textContent ?? ""));
  }
}
