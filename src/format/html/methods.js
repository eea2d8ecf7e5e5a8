// The table of methods, for the same threads, scope and search as the flame graph.

const PAGE_ROWS = 15;

const methods = { rows: [], whole: 0, by: "own", shown: PAGE_ROWS };

/** The leaf under a stack that set off a collection. Here it is its caller's column instead. */
const GC_PLACE = data.places.findIndex(([name, , origin]) => {
  return name === "(garbage collection)" && origin === "profiler";
});

// Recursion counts once: a node adds to its method's total only if no caller is that method.
function resetMethods({ own, total, whole }) {
  const rows = data.places.map((_, place) => ({ place, own: 0, gc: 0, total: 0, isOpen: false }));
  const steps = [...roots];
  while (steps.length > 0) {
    const step = steps.pop();
    if (typeof step !== "number") {
      step.isOpen = false;
    } else if (placeOf(step) === GC_PLACE && parentOf(step) !== null) {
      rows[placeOf(parentOf(step))].gc += total[step];
    } else if (total[step] > 0) {
      const row = rows[placeOf(step)];
      row.own += own[step];
      if (!row.isOpen) {
        row.total += total[step];
        row.isOpen = true;
        steps.push(row);
      }
      children[step].forEach((child) => steps.push(child));
    }
  }
  Object.assign(methods, { rows: rows.filter((row) => row.total > 0), whole, shown: PAGE_ROWS });
}

function drawMethods(onPick) {
  const rows = methods.rows.filter((row) => choice.search === "" || matches(row.place));
  rows.sort((a, b) => b[methods.by] - a[methods.by] || b.total - a.total);
  const lines = rows.slice(0, methods.shown).map((row) => {
    const [name, location] = data.places[row.place];
    const line = element("tr");
    for (const key of data.unit === "seconds" ? ["own", "gc", "total"] : ["own", "total"]) {
      line.append(element("td", "", formatAmount(row[key])));
      if (key !== "gc") line.append(element("td", "dim", percent(row[key], methods.whole)));
    }
    line.appendChild(element("td", "name", `${name} `)).append(element("span", "dim", location));
    line.onclick = () => onPick(name);
    return line;
  });
  byId("methods").tBodies[0].replaceChildren(...lines);
  byId("gc-heading").hidden = data.unit !== "seconds";
  byId("more").hidden = rows.length <= methods.shown;
  for (const button of byId("methods").tHead.querySelectorAll("button")) {
    button.ariaPressed = button.dataset.by === methods.by;
  }
}
