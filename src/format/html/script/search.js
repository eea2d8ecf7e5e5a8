// Finds the frames that the search text, or the chosen method, stands for.

import { graphWeights } from "./boxes.js";
import { NONE, locationOf, nameOf, nodeCount, parents, placeCount, shownPlaces } from "./data.js";
import { subtreeSums } from "./ranking.js";
import { cached, choice, selectionKey } from "./selection.js";

const searchable = cached(
  () => null,
  () =>
    Array.from({ length: placeCount }, (_, place) => {
      return `${nameOf(place)} ${locationOf(place)}`.toLowerCase();
    }),
);

export const searchText = () => choice.search.trim().toLowerCase();

/** @param {string} text */
export const matchesText = (text) => text.toLowerCase().includes(searchText());

/** By place. Text matches any part of a name or a file, and a chosen method only itself. */
export const matching = cached(
  () => [searchText(), choice.method],
  () => {
    const [text, isMatch] = [searchText(), new Uint8Array(placeCount)];
    if (text !== "")
      searchable().forEach((it, place) => (isMatch[place] = Number(it.includes(text))));
    else if (choice.method !== NONE) isMatch[choice.method] = 1;
    return isMatch;
  },
);

/** The matching nodes, heaviest first, and the weight under them all, which counts a sample once. */
export const matches = cached(
  () => [searchText(), choice.method, selectionKey(), choice.state, choice.objects],
  () => {
    const [isMatch, isUnder] = [matching(), new Uint8Array(nodeCount)];
    const nodes = [];
    if (!isMatch.includes(1)) return { nodes: [], weight: 0 };
    const totals = subtreeSums(graphWeights().own, parents);
    let weight = 0;
    for (let node = 0; node < nodeCount; node++) {
      isUnder[node] = parents[node] === NONE ? 0 : isUnder[parents[node]];
      if (!isMatch[shownPlaces[node]] || totals[node] <= 0) continue;
      nodes.push(node);
      if (!isUnder[node]) weight += totals[node];
      isUnder[node] = 1;
    }
    return { nodes: nodes.sort((a, b) => totals[b] - totals[a]), weight };
  },
);
