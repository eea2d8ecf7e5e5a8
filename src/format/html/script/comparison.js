// The tables of a comparison, which were written for each state. They can be searched and clicked.

import { data } from "./data.js";
import { pickOfMethod } from "./methods.js";
import { matchesText, searchText } from "./search.js";
import { cached, choice } from "./selection.js";
import { showWritten, writtenTables } from "./written.js";

/** The tables whose rows are in a method. Any other row, such as a class, is no frame of the graph. */
const IN_METHODS = ["methods", "application", "lines", "lines of the application"];

export const drawComparison = cached(
  () => [choice.state, searchText()],
  () => {
    for (const part of document.querySelectorAll("[data-scope]")) {
      const isShown = part.getAttribute("data-scope") === (choice.state || data.scopes[0]);
      part.toggleAttribute("hidden", !isShown);
    }
    for (const table of writtenTables.filter((it) => !it.section.closest("div[hidden]"))) {
      const pickOf = IN_METHODS.includes(table.key) ? pickOfMethod : () => undefined;
      showWritten(
        table,
        pickOf,
        table.rows.filter((it) => matchesText(`${it.name} ${it.location}`)),
      );
    }
  },
);
