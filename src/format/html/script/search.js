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

/** The outermost matching nodes, heaviest first, and the weight under them all. */
export const matches = cached(
  () => [searchText(), choice.method, selectionKey(), choice.state, choice.objects],
  () => {
    const [isMatch, isUnder] = [matching(), new Uint8Array(nodeCount)];
    const nodes = [];
    if (!isMatch.includes(1)) return { nodes: [], weight: 0, totals: new Float64Array() };
    const totals = subtreeSums(graphWeights().own, parents);
    for (let node = 0; node < nodeCount; node++) {
      const isBelowOne = parents[node] !== NONE && isUnder[parents[node]] === 1;
      isUnder[node] = isBelowOne ? 1 : isMatch[shownPlaces[node]];
      if (isUnder[node] && !isBelowOne && totals[node] > 0) nodes.push(node);
    }
    nodes.sort((a, b) => totals[b] - totals[a]);
    return { nodes, weight: nodes.reduce((sum, node) => sum + totals[node], 0), totals };
  },
);
