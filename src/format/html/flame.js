// The flame graph. A box is { place, weight, parent, node }. It finds its children when it is
// drawn, so only visible boxes cost anything.

const ROW = 19;
const NARROWEST = 0.001;
const TRUNK_SHOWN = 3;

const flame = { weights: null, leaves: null, root: null, zoom: null, showsTrunk: false };

function resetFlame(weights) {
  flame.weights = weights;
  flame.leaves = choice.inverted ? sortedLeaves(weights.own) : null;
  const range = [0, flame.leaves?.nodes.length];
  flame.root = { place: null, weight: weights.whole, parent: null, node: null, range, depth: 0 };
  flame.zoom = flame.root;
  flame.showsTrunk = false;
}

function boxesUnder(parent) {
  if (!parent.boxes) {
    parent.boxes = choice.inverted ? callersOf(parent) : calleesOf(parent);
    parent.boxes.sort((a, b) => b.weight - a.weight);
  }
  return parent.boxes;
}

function calleesOf(parent) {
  const { total } = flame.weights;
  return (parent.node === null ? roots : children[parent.node])
    .filter((node) => total[node] > 0)
    .map((node) => ({ place: placeOf(node), weight: total[node], parent, node }));
}

function colourOf(box) {
  if (box.place === null) return "var(--profiler)";
  const [name, , origin] = data.places[box.place];
  if (data.before) {
    const [before, isNoise] = data.before[box.node];
    const change = (box.weight - before) / Math.max(box.weight, before);
    if (isNoise) return "var(--profiler)";
    return `hsl(${change > 0 ? 355 : 210} 90% ${88 - 26 * Math.abs(change)}%)`;
  }
  const ofState = { "(garbage collection)": "gc", "(waiting for the GVL)": "gvl_wait" };
  return `var(--${Object.hasOwn(ofState, name) ? ofState[name] : origin})`;
}

function describe(box) {
  const [name, location] = box.place === null ? ["all", ""] : data.places[box.place];
  const figures = `${formatAmount(box.weight)}, ${percent(box.weight, flame.weights.whole)}`;
  if (!data.before || box.node === null) return `${figures}  ·  ${name}  ${location}`;
  const [before, isNoise] = data.before[box.node];
  const note = isNoise ? " (within noise)" : "";
  return `${figures}, was ${formatAmount(before)}${note}  ·  ${name}  ${location}`;
}

function frame(box, row, left, width) {
  const shape = element("div", "frame", box.place === null ? "all" : data.places[box.place][0]);
  shape.style.cssText =
    `top: ${row * ROW}px; left: ${100 * left}%; ` +
    `width: ${100 * width}%; --colour: ${colourOf(box)}`;
  shape.classList.toggle("match", box.place !== null && matches(box.place));
  shape.title = describe(box);
  shape.onmouseenter = () => (byId("detail").textContent = shape.title);
  shape.onclick = () => zoomTo(box);
  return shape;
}

function zoomTo(box) {
  flame.zoom = box;
  drawFlame();
  byId("flame-window").scrollTop = 0;
}

// The boxes of full width: those above the zoom, and those under it until the first fork.
function trunk() {
  const boxes = [];
  for (let box = flame.zoom; box; box = box.parent) boxes.push(box);
  boxes.reverse();
  for (;;) {
    const [next] = boxesUnder(boxes.at(-1));
    if (!next || next.weight < flame.zoom.weight * (1 - NARROWEST)) return boxes;
    boxes.push(next);
  }
}

// A framework puts dozens of frames under every sample. They are folded, so the forks are in view.
function drawTrunk(shapes) {
  const boxes = trunk();
  const zoomed = boxes.indexOf(flame.zoom);
  const isKept = (box, at) =>
    flame.showsTrunk || at === 0 || at === zoomed ||
    at >= boxes.length - TRUNK_SHOWN || matches(box.place);
  for (let at = 0; at < boxes.length; ) {
    let run = 0;
    while (!isKept(boxes[at + run], at + run)) run++;
    const shape = frame(run > 2 ? flame.root : boxes[at], shapes.length, 0, 1);
    shape.classList.toggle("above", at < zoomed || run > 2);
    if (run > 2) {
      shape.textContent = shape.title = `… ${run} frames`;
      shape.onclick = () => {
        flame.showsTrunk = true;
        drawFlame();
      };
    }
    shapes.push(shape);
    at += run > 2 ? run : 1;
  }
  return boxes.at(-1);
}

function drawFlame() {
  const shapes = [];
  const pending = [[drawTrunk(shapes), shapes.length, 0]];
  let rows = shapes.length;
  while (pending.length > 0) {
    let [parent, row, left] = pending.pop();
    for (const box of boxesUnder(parent)) {
      const width = box.weight / flame.zoom.weight;
      if (width < NARROWEST) break;
      shapes.push(frame(box, row, left, width));
      pending.push([box, row + 1, left]);
      rows = Math.max(rows, row + 1);
      left += width;
    }
  }
  const all = document.createDocumentFragment();
  shapes.forEach((shape) => all.append(shape));
  byId("flame").replaceChildren(all);
  byId("flame").style.height = `${rows * ROW}px`;
  byId("reset").disabled = flame.zoom === flame.root;
  byId("detail").textContent = describe(flame.zoom);
}

// The weight of the stacks that have a match anywhere in them.
function matchedWeight() {
  const has = new Uint8Array(data.nodes.length);
  return data.nodes.reduce((sum, [parent, place], node) => {
    has[node] = matches(place) || (parent !== null && has[parent]) ? 1 : 0;
    return sum + has[node] * flame.weights.own[node];
  }, 0);
}
