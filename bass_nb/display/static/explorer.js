"use strict";

const byId = (id) => document.getElementById(id);
const contents = JSON.parse(byId("contents").textContent);
const characters = Array.from(contents.text); // spans count code points, and strings count UTF-16 units
const attention = contents.attention;
const BOX = { width: 150, pitch: 250, line: 13, padding: 5, gap: 7 };
const TREE_WIDTH = 3 * BOX.pitch + BOX.width;
const TIE = { dashes: true, arrows: { to: false }, smooth: { type: "curvedCW", roundness: 0.3 } }; // echo to node

const state = { variant: contents.shown, selected: null, pointed: null, matches: [], hits: [], hit: 0, word: null, stage: "after" };
let drawing, boxes, lines, owners, spans, colours, painted, leastScale;
// The model's weights belong to the variant that it read, and to the nodes before its input was cut.
const columns = new Map(attention?.nodes.map((id, column) => [id, column]));
const hasWeights = () => Boolean(attention) && state.variant === contents.shown;
const isUnread = (id) => hasWeights() && !columns.has(id);
const isSmall = () => drawing.nodes.length <= 30;

const nodes = new vis.DataSet();
const edges = new vis.DataSet();
const network = new vis.Network(byId("graph"), { nodes, edges }, {
  physics: false,
  layout: { improvedLayout: false },
  interaction: { hover: true, dragNodes: false, selectConnectedEdges: false, hoverConnectedEdges: false },
  nodes: {
    shape: "box",
    margin: BOX.padding,
    widthConstraint: { minimum: BOX.width - 2 * BOX.padding },
    chosen: false,
    font: { size: BOX.line, face: "system-ui, sans-serif" },
  },
  edges: {
    arrows: { to: { enabled: true, scaleFactor: 0.4 } },
    chosen: false,
    smooth: { type: "cubicBezier", forceDirection: "horizontal", roundness: 0.6 },
  },
});
byId("graph").firstChild.removeAttribute("tabindex"); // the library's frame would be a second tab stop

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A box has the id of its node. An edge to a node that stands elsewhere ends in an echo of it, so that no lines cross.

function shortened(text) {
  const letters = Array.from(text);
  return letters.length > 22 ? `${letters.slice(0, 21).join("")}…` : text;
}

function makeBoxes() {
  boxes = drawing.nodes.map(({ caption }, node) => ({ node, caption, isEcho: false }));
  lines = drawing.edges.flatMap(({ from, to, label, isLink }) => {
    if (!isLink) return [{ from, to, label, isTie: false }];
    const echo = boxes.push({ node: to, caption: shortened(drawing.nodes[to].text), isEcho: true }) - 1;
    return [{ from, to: echo, label, isTie: false }, { from: echo, to, isTie: true }];
  });
}

// Layout: each tree grows to the right, and the trees fill columns in the text's order.

function layOut() {
  const children = boxes.map(() => []);
  for (const line of lines) if (!line.isTie) children[line.from].push(line.to);
  const total = (ids) => ids.reduce((sum, id) => sum + height(id), 0);
  const own = (id) => boxes[id].caption.split("\n").length * BOX.line + 2 * BOX.padding + BOX.gap;
  const height = (id) => Math.max(own(id), total(children[id]));

  const places = [];
  function place(id, x, top) {
    places[id] = { x, y: top + height(id) / 2 };
    top += (height(id) - total(children[id])) / 2;
    for (const child of children[id]) {
      place(child, x + BOX.pitch, top);
      top += height(child);
    }
  }

  const length = total(drawing.roots) + 2 * BOX.gap * drawing.roots.length;
  const columnCount = Math.max(1, Math.round(Math.sqrt(length / TREE_WIDTH)));
  let [x, top] = [BOX.width / 2, 0];
  for (const root of drawing.roots) {
    if (top >= length / columnCount) [x, top] = [x + 4 * BOX.pitch, 0];
    place(root, x, top);
    top += height(root) + 2 * BOX.gap;
  }
  return places;
}

// The text: one span for each stretch that belongs to the same nodes.

function writeText() {
  owners = characters.map(() => []);
  drawing.nodes.forEach((node, id) => {
    for (const phrase of node.phrases) {
      phrase.forEach(([start, end], word) => {
        const joined = phrase[word + 1]?.[0] === end + 1 && characters[end] === " ";
        for (let at = start; at < end + joined; at++) if (!owners[at].includes(id)) owners[at].push(id);
      });
    }
  });
  spans = drawing.nodes.map(() => []);
  const pieces = document.createDocumentFragment();
  const gaps = new Set(attention?.gaps);
  for (let start = 0, end = 0; start < characters.length; start = end) {
    if (gaps.has(start)) pieces.append(element("mark", "", "gap"));
    do end++; while (end < characters.length && owners[end].join() === owners[start].join() && !gaps.has(end));
    const text = characters.slice(start, end).join("");
    const piece = owners[start].length ? Object.assign(element("span", text), { owners: owners[start] }) : text;
    for (const id of owners[start]) spans[id].push(piece);
    piece.classList?.toggle("unread", owners[start].every(isUnread));
    pieces.append(piece);
  }
  if (gaps.has(characters.length)) pieces.append(element("mark", "", "gap"));
  byId("text").replaceChildren(pieces);
}

// Colours: only what has changed is sent to the library, which keeps pointing quick on large graphs.

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const names = ["paper", "ink", "quiet", "line", "node", "unified", "active", "on-active", "match", "warm", "heat", "hot"];
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  painted = { nodes: [], edges: [] };
}

function mix(from, to, share) {
  const channel = (colour, at) => parseInt(colour.slice(at, at + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(channel(from, at) * (1 - share) + channel(to, at) * share))})`;
}

// The stops are those of the colour bar. An even share is at most the first.
function heatColour(share) {
  const stops = [[0, colours.paper], [0.25, colours.warm], [0.6, colours.heat], [1, colours.hot]];
  const upper = stops.findIndex(([at], place) => place && at >= share);
  const [[low, from], [high, to]] = stops.slice(upper - 1);
  return mix(from, to, (share - low) / (high - low));
}

// The scale starts at zero and reaches at least four even shares, so that even attention looks even and pale.
// Both stages share it, so that the flattening by propagation shows.
function fullHeat() {
  return Math.min(1, Math.max(4 / columns.size, ...attention.before[state.word], ...attention.after[state.word]));
}

function heat() {
  if (state.word === null || !hasWeights()) return null;
  const most = fullHeat();
  const shade = (weight) => weight / most;
  return new Map(attention.nodes.map((id, column) => [id, shade(attention[state.stage][state.word][column])]));
}

function changed(kind, looks) {
  const keys = looks.map((look) => JSON.stringify(look));
  const fresh = looks.filter((_, id) => keys[id] !== painted[kind][id]);
  painted[kind] = keys;
  return fresh;
}

function paint() {
  const [active, weights, matches] = [state.pointed ?? state.selected, heat(), new Set(state.matches)];
  const highlight = (id) =>
    id === active ? colours.active
    : matches.has(id) ? colours.match
    : weights?.has(id) ? heatColour(weights.get(id))
    : "";
  const repainted = changed("nodes", boxes.map(({ node, isEcho }, id) => {
    const unified = drawing.nodes[node].phrases.length > 1;
    const border = isUnread(node) ? colours.paper : unified ? colours.active : colours.line;
    const plain = weights || isEcho ? colours.paper : unified ? colours.unified : colours.node;
    return {
      id,
      color: { background: highlight(node) || plain, border },
      font: { color: node === active ? colours["on-active"] : isUnread(node) ? colours.line : colours.ink },
    };
  }));
  nodes.update(repainted);
  for (const span of repainted.flatMap(({ id }) => spans[id] ?? [])) {
    const isActive = span.owners.includes(active);
    span.classList.toggle("active", isActive);
    span.style.setProperty("--fill", isActive ? colours.active : span.owners.map(highlight).find(Boolean) ?? "");
  }
  edges.update(changed("edges", lines.map(({ from, to, isTie }, id) => {
    const isActive = boxes[from].node === active || boxes[to].node === active;
    return {
      id,
      hidden: isTie && !isActive,
      width: isActive && !isTie ? 2 : 1,
      color: { color: isActive ? colours.active : colours.line, inherit: false },
      font: { size: 11, color: colours.quiet, strokeWidth: 4, strokeColor: colours.paper },
    };
  })));
}

// Pointing and choosing

function describe(id) {
  if (id === null) {
    const hint = "Point at a word or a node, and click to keep it. Blue nodes have several phrases. A dashed box repeats a node that stands elsewhere.";
    return byId("details").replaceChildren(element("span", hint, "quiet"));
  }
  const node = drawing.nodes[id];
  const links = drawing.edges.filter((edge) => edge.from === id || edge.to === id).map((edge) => {
    const other = edge.from === id ? edge.to : edge.from;
    const button = element("button", `${edge.label} ${edge.from === id ? "→" : "←"} ${drawing.nodes[other].text}`);
    button.onclick = () => {
      select(other);
      byId("details").querySelector("button").focus();
    };
    return button;
  });
  const count = node.phrases.length > 1 ? ` (${node.phrases.length} phrases)` : "";
  byId("details").replaceChildren(element("strong", node.text + count), ...weightNote(id), ...links);
}

function weightNote(id) {
  if (!hasWeights() || state.word === null) return [];
  if (isUnread(id)) return [element("span", "Not read: it lies beyond the model's input. ", "quiet")];
  const [before, after] = shares(columns.get(id));
  return [element("span", `Attention: ${before} before propagation, ${after} after. `, "quiet")];
}

function revealInGraph(id) {
  const [box, pane] = [network.getBoundingBox(id), byId("graph")];
  const corners = [{ x: box.left, y: box.top }, { x: box.right, y: box.bottom }].map((at) => network.canvasToDOM(at));
  if (corners.some(({ x, y }) => x < 0 || y < 0 || x > pane.clientWidth || y > pane.clientHeight)) {
    const { x, y } = network.getPosition(id);
    const columnMiddle = Math.floor(x / (4 * BOX.pitch)) * 4 * BOX.pitch + TREE_WIDTH / 2;
    const columnFits = TREE_WIDTH * network.getScale() <= pane.clientWidth;
    network.moveTo({ position: { x: columnFits ? columnMiddle : x, y } });
  }
}

function revealInText(id) {
  const pane = byId("text").getBoundingClientRect();
  const offsets = spans[id].map((span) => span.getBoundingClientRect().top - pane.top);
  if (offsets.length && !offsets.some((offset) => offset >= 0 && offset < pane.height - 20)) {
    byId("text").scrollTop += offsets[0] - pane.height / 3;
  }
}

function point(id, reveal) {
  if (id === state.pointed) return;
  state.pointed = id;
  if (id !== null && state.selected === null) reveal(id); // a kept node stays in view
  describe(id ?? state.selected);
  paint();
}

function select(id) {
  Object.assign(state, { selected: id, pointed: null });
  if (id !== null) [revealInGraph, revealInText].forEach((reveal) => reveal(id));
  describe(id);
  paint();
}

// Search goes by the text as it is shown, since the parser may have split a word or spread a phrase over nodes.
// A node's label is searched too: it is in plain view, and may join words that the text has apart.

function occurrences(pattern) {
  let [unit, codePoint] = [0, 0];
  return Array.from(contents.text.matchAll(pattern), ({ 0: found, index }) => {
    while (unit < index) unit += characters[codePoint++].length;
    return { index, length: found.length, nodes: owners.slice(codePoint, codePoint + Array.from(found).length).flat() };
  });
}

function underline(name, found) {
  const walker = document.createTreeWalker(byId("text"), NodeFilter.SHOW_TEXT);
  let [piece, passed] = [walker.nextNode(), 0];
  const place = (offset) => {
    while (offset > passed + piece.length) [passed, piece] = [passed + piece.length, walker.nextNode()];
    return [piece, offset - passed];
  };
  const ranges = found.slice(0, 1000).map(({ index, length }) => {
    const range = new Range();
    range.setStart(...place(index));
    range.setEnd(...place(index + length));
    return range;
  });
  CSS.highlights?.set(name, new Highlight(...ranges));
  return ranges;
}

function asPattern(word) {
  return word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/['‘’]/g, "['‘’]").replace(/["“”]/g, '["“”]');
}

// A hit is a place in the text, with the nodes there, or else a node whose label alone has the words.
function search() {
  const words = byId("search").value.trim().split(/\s+/).filter(Boolean);
  const pattern = new RegExp(words.map(asPattern).join("\\s+"), "giu");
  const found = words.length ? occurrences(pattern) : [];
  const inText = new Set(found.flatMap(({ nodes }) => nodes));
  const isLabelled = (node, id) => words.length && !inText.has(id) && node.text.search(pattern) >= 0;
  state.hits = [...found, ...drawing.nodes.flatMap((node, id) => (isLabelled(node, id) ? [{ nodes: [id] }] : []))];
  state.matches = [...new Set(state.hits.flatMap(({ nodes }) => nodes))];
  underline("found", found);
  showHit(0);
}

function showHit(number) {
  const hit = state.hits[(state.hit = number)];
  showMatch(hit?.nodes[0] ?? null);
  const [range] = underline("current", hit?.length ? [hit] : []);
  if (range) byId("text").scrollTop += range.getBoundingClientRect().top - byId("text").getBoundingClientRect().top - 60;
  const labels = state.hits.filter(({ length }) => !length).length;
  const where = hit?.nodes.length === 0 ? ", in no node" : labels ? `, ${labels} only in a node's label` : "";
  const count = `${number ? `${number + 1} of ` : ""}${state.hits.length} found${where}`;
  byId("matches").textContent = byId("search").value.trim() ? count : "";
}

function showMatch(id) {
  if (id !== null && network.getScale() < readableScale()) {
    network.moveTo({ scale: readableScale(), position: network.getPosition(id) });
  }
  select(id);
}

const percent = (share) => `${(100 * share).toFixed(2)}%`;
const shares = (column) => ["before", "after"].map((stage) => percent(attention[stage][state.word][column]));

function chooseWord(word) {
  state.word = word;
  byId("full-heat").textContent = percent(fullHeat());
  byId("all-weights").scrollTop = 0;
  const chosen = byId("summary").children[word];
  for (const span of byId("summary").children) span.setAttribute("aria-selected", span === chosen);
  byId("summary").setAttribute("aria-activedescendant", chosen.id);
  const weights = attention[state.stage][word];
  const top = [...weights.keys()].sort((a, b) => weights[b] - weights[a]);
  byId("weights").replaceChildren(...top.map((column) => {
    const name = contents.variants[contents.shown].nodes[attention.nodes[column]]?.text ?? "(supernode)";
    const row = element("tr", "");
    row.append(...[name, ...shares(column)].map((cell) => element("td", cell)));
    row.onclick = () => hasWeights() && showMatch(attention.nodes[column]);
    return row;
  }));
  describe(state.selected);
  paint();
}

const readableScale = () => Math.min(1, Math.max(0.75, byId("graph").clientWidth / (TREE_WIDTH + 50)));

// A small graph is shown whole, and a large one from its beginning, at a size that can be read.
function openingView() {
  network.fit({ maxZoomLevel: 1 });
  leastScale = network.getScale() / 2;
  if (network.getScale() < readableScale() && !isSmall()) readableView();
}

function readableView() {
  const [pane, scale] = [byId("graph"), readableScale()];
  const beginning = { x: pane.clientWidth / scale / 2 - 15, y: pane.clientHeight / scale / 2 - 15 };
  network.moveTo({ scale, position: state.selected === null ? beginning : network.getPosition(state.selected) });
}

function show(variant) {
  Object.assign(state, { variant, selected: null, pointed: null });
  drawing = contents.variants[variant];
  makeBoxes();
  const places = layOut();
  readColours();
  writeText();
  edges.clear();
  nodes.clear();
  nodes.add(boxes.map(({ caption, isEcho }, id) => (
    { id, label: caption, shapeProperties: { borderDashes: isEcho && [4, 3] }, ...places[id] }
  )));
  edges.add(lines.map(({ from, to, label, isTie }, id) => ({ id, from, to, label, ...(isTie ? TIE : {}) })));
  byId("size").textContent = `${drawing.nodes.length} nodes, ${drawing.edgeCount} edges`;
  byId("other-variant").hidden = variant === contents.shown;
  network.redraw(); // measures the boxes
  openingView();
  search();
}

// Controls

const limited = (scale) => Math.min(Math.max(scale, leastScale), 3);
const zoom = (factor) => network.moveTo({ scale: limited(network.getScale() * factor) });
const cycled = (place, step, count) => (place === null ? (step > 0 ? 0 : count - 1) : (place + step + count) % count);
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function onArrows(id, act) {
  byId(id).addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS) || event.altKey || event.ctrlKey || event.metaKey) return; // Alt+Left is Back
    event.preventDefault();
    act(...ARROWS[event.key]);
  });
}

let lastPosition;
byId("graph").addEventListener("wheel", () => (lastPosition = network.getViewPosition()), true);
network.on("zoom", ({ scale }) => scale !== limited(scale) && network.moveTo({ scale: limited(scale), position: lastPosition }));
network.on("hoverNode", ({ node }) => point(boxes[node].node, revealInText));
network.on("blurNode", ({ node }) => boxes[node]?.node === state.pointed && point(null));
network.on("click", (event) => select(boxes[event.nodes[0]]?.node ?? null));
byId("graph").onmouseleave = byId("text").onmouseleave = () => point(null);
byId("text").onmousemove = ({ target }) => point(target.owners?.[0] ?? null, revealInGraph);
byId("text").onclick = ({ target }) => select(target.owners?.[0] ?? null);
onArrows("text", (x, y) => drawing.nodes.length && select(cycled(state.selected, x + y, drawing.nodes.length)));
onArrows("graph", (x, y) => {
  const [at, step] = [network.getViewPosition(), 120 / network.getScale()];
  network.moveTo({ position: { x: at.x + x * step, y: at.y + y * step } });
});

byId("zoom-in").onclick = () => zoom(1.25);
byId("zoom-out").onclick = () => zoom(0.8);
byId("fit").onclick = () => network.fit({ maxZoomLevel: 1 });
byId("readable").onclick = readableView;
byId("search").oninput = search;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && state.hits.length) showHit(cycled(state.hit, event.shiftKey ? -1 : 1, state.hits.length));
};
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    byId("search").value = "";
    return search();
  }
  if (event.target === byId("search") || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = byId({ "/": "search", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "fit", 1: "readable" }[event.key]);
  if (!control) return;
  event.preventDefault();
  control.id === "search" ? control.focus() : control.click();
});
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  readColours();
  paint();
};

byId("variant").append(...Object.keys(contents.variants).map((name) => new Option(name, name, false, name === state.variant)));
byId("variant").onchange = (event) => show(event.target.value);

if (attention) {
  byId("attention").hidden = false;
  byId("other-variant").textContent = `The model read the ${contents.shown} graph: switch back to see it there.`;
  byId("even-share").textContent = percent(1 / columns.size);
  const unread = contents.variants[contents.shown].nodes.length - (columns.size - 1); // one column is the supernode
  byId("unread").hidden = !unread;
  byId("unread").textContent = `${unread} grey nodes without a box lie beyond the model's input, and were not read.`;
  byId("excerpt").hidden = !attention.gaps.length;
  attention.words.forEach((word, number) => {
    const span = Object.assign(element("span", word), { id: `word-${number}`, role: "option" });
    span.onclick = () => chooseWord(number);
    byId("summary").append(span, " ");
  });
}
show(state.variant);
if (attention?.words.length) {
  onArrows("summary", (x, y) => chooseWord(cycled(state.word, x + y, attention.words.length)));
  for (const radio of document.getElementsByName("stage")) {
    radio.onchange = () => {
      state.stage = radio.value;
      chooseWord(state.word);
    };
  }
}

// The address holds the view, so that Back, a reload and a link all return to it.

function remember() {
  const { x, y } = network.getViewPosition();
  const chosen = { search: byId("search").value, hit: state.hit, node: state.selected ?? "" };
  const view = { variant: state.variant, ...chosen, zoom: network.getScale().toFixed(3), x: Math.round(x), y: Math.round(y) };
  const hash = `#${new URLSearchParams(attention ? { ...view, word: state.word, stage: state.stage } : view)}`;
  if (hash !== location.hash && location.protocol !== "about:") history.replaceState(null, "", hash); // a notebook's frame has no address
}

function recall() {
  const view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  state.stage = view.stage === "before" ? "before" : "after";
  for (const radio of document.getElementsByName("stage")) radio.checked = radio.value === state.stage;
  byId("variant").value = Object.hasOwn(contents.variants, view.variant) ? view.variant : contents.shown;
  byId("search").value = view.search ?? "";
  if (byId("variant").value !== state.variant) show(byId("variant").value);
  if (attention?.words.length) chooseWord(+view.word in attention.words ? +view.word : 0);
  network.setSize("100%", "100%"); // the summary's table has taken its room by now
  openingView();
  search();
  if (+view.hit in state.hits) showHit(+view.hit);
  if ("node" in view) select(view.node && +view.node in drawing.nodes ? +view.node : null);
  const [scale, x, y] = [view.zoom, view.x, view.y].map(Number);
  if ([scale, x, y].every(Number.isFinite)) network.moveTo({ scale: limited(scale), position: { x, y } });
}

recall();
window.addEventListener("hashchange", recall);
let waiting; // browsers limit how often the address may change
for (const kind of ["input", "change", "click", "keydown", "pointerup", "wheel"]) {
  document.addEventListener(kind, () => {
    clearTimeout(waiting);
    waiting = setTimeout(remember, 100);
  }, true);
}
