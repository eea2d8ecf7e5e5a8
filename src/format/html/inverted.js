// The inverted flame graph. The leaves are sorted by their paths, read from the leaf to the root,
// so a box is a range of that list, and a deep recursion isn't walked once for each leaf.

const NO_NODE = -1;

let pathIndex = null;

// Ranks the nodes by their paths, by prefix doubling. `jumps[k]` has the node 2 ** k calls up.
function indexPaths() {
  const order = data.nodes.map((_, node) => node);
  const jumps = [];
  let ranks = Int32Array.from(order, placeOf);
  let above = Int32Array.from(order, (node) => parentOf(node) ?? NO_NODE);
  while (above.some((node) => node !== NO_NODE)) {
    const first = ranks;
    const second = above.map((up) => (up === NO_NODE ? -1 : first[up]));
    const compare = (a, b) => first[a] - first[b] || second[a] - second[b];
    order.sort(compare);
    ranks = new Int32Array(order.length);
    for (let at = 1; at < order.length; at++) {
      ranks[order[at]] = ranks[order[at - 1]] + (compare(order[at - 1], order[at]) === 0 ? 0 : 1);
    }
    jumps.push(above);
    above = above.map((up, _, all) => (up === NO_NODE ? NO_NODE : all[up]));
  }
  return { ranks, jumps };
}

// The nodes that have weight of their own, in order of their paths, and the weight before each.
function sortedLeaves(own) {
  pathIndex ??= indexPaths();
  const nodes = [...own.keys()].filter((node) => own[node] > 0);
  nodes.sort((a, b) => pathIndex.ranks[a] - pathIndex.ranks[b]);
  const prefixSums = [0];
  for (const node of nodes) prefixSums.push(prefixSums.at(-1) + own[node]);
  return { nodes, prefixSums };
}

// The place `distance` calls above a node, or null if that is past the root.
function placeAbove(node, distance) {
  for (let k = 0; distance >> k > 0 && node !== NO_NODE; k++) {
    if ((distance >> k) & 1) node = pathIndex.jumps[k]?.[node] ?? NO_NODE;
  }
  return node === NO_NODE ? null : placeOf(node);
}

function callersOf(parent) {
  const { nodes, prefixSums } = flame.leaves;
  const boxes = [];
  for (let [start, last] = parent.range; start < last; ) {
    const place = placeAbove(nodes[start], parent.depth);
    let end = start + 1;
    for (let limit = last; end < limit; ) {
      const middle = (end + limit) >> 1;
      if (placeAbove(nodes[middle], parent.depth) === place) end = middle + 1;
      else limit = middle;
    }
    if (place !== null) {
      const weight = prefixSums[end] - prefixSums[start];
      const depth = parent.depth + 1;
      boxes.push({ place, weight, parent, node: null, range: [start, end], depth });
    }
    start = end;
  }
  return boxes;
}
