"use strict";

function make(tag, className = "", ...children) {  // strings become text, never markup
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) element.append(child);
  return element;
}

function button(text, onclick) {
  return Object.assign(make("button", "", text), { onclick });
}

function figure(value) {
  if (value == null) return "";
  const size = Math.abs(value);
  return size >= 1e5 || (size && size < 1e-3) ? value.toExponential(0) : value.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : 3);
}

function shaded([text, surprisal]) {
  const span = make("span", "", text);
  span.style.background = `rgba(240, 140, 20, ${Math.min((surprisal ?? 9) / 6, 0.8)})`;
  span.title = `surprisal ${figure(surprisal)}`;
  return span;
}

// Only the rows in view exist as elements, so the size of the tree hardly matters.
function explore(host, { nodes, line, cut }) {
  const HEIGHT = 24, IN_VIEW = 20, isText = "pieces" in nodes[0], principal = new Set([0, ...line]);
  const canvas = make("div"), scroller = make("div", "rows", canvas), detail = make("div", "detail");
  let open, shown, selected = 0;
  nodes.forEach((node, index) => {
    Object.assign(node, { index, children: [], depth: index ? nodes[node.parent].depth + 1 : 0 });
    if (index) nodes[node.parent].children.push(node);
  });
  const name = (node) => (!node.index ? "root" : isText ? node.pieces.map(([text]) => text).join("") : node.name);
  const numbers = (node) => [node.value, isText ? node.advantage : node.prior].map(figure);

  function row(node, place, shallowest) {
    const fold = make("span", "fold", !node.children.length ? "" : open.has(node.index) ? "▾" : "▸");
    fold.style.marginLeft = `min(${12 * (node.depth - shallowest)}px, 30%)`;
    const pieces = isText && node.index ? node.pieces.slice(0, 40) : null;
    const words = pieces?.map(([text, surprisal]) => shaded([text.replace(/\n/g, "↵"), surprisal])) ?? [name(node)];
    if (pieces && !name(node)) words.push(make("i", "quiet", "no text"));
    const visits = make("span", "figure", String(node.visits));
    const share = (100 * node.visits) / (nodes[node.parent ?? 0].visits || 1);
    visits.style.background = `linear-gradient(to right, #bfd6f5 ${share}%, transparent 0)`;
    const verdict = node.index && /^(right|wrong)\b/.exec(node.note ?? "")?.[1];
    const element = make("div", principal.has(node.index) ? "row principal" : "row", fold, make("span", "move", ...words),
      make("span", "chosen", node.tags.includes("chosen") ? "chosen" : ""),
      make("span", `tag ${verdict || ""}`, [verdict || [], node.tags.filter((tag) => tag !== "chosen")].flat().join(" ")), visits,
      ...numbers(node).map((text) => make("span", "figure", text)));
    Object.assign(element, { role: "treeitem", ariaLevel: node.depth + 1, ariaSelected: node.index === selected });
    if (node.children.length) element.ariaExpanded = open.has(node.index);
    element.style.top = `${place * HEIGHT}px`;
    element.onclick = (event) => select(node, event.target === fold ? !open.has(node.index) : true);
    return element;
  }

  function draw() {
    const first = Math.floor(scroller.scrollTop / HEIGHT), some = shown.slice(first, first + IN_VIEW);
    const shallowest = Math.min(...some.map((node) => node.depth));
    canvas.replaceChildren(...some.map((node, offset) => row(node, first + offset, shallowest)));
  }

  function describe(node) {
    const path = [];
    for (let each = node; each.index; each = nodes[each.parent]) path.push(each);
    path.reverse();
    const facts = Object.entries({ value: node.value, [isText ? "score" : "model's value"]: node.raw, reward: node.reward || null,
      prior: node.prior, "TreeRL's advantage": node.advantage }).filter(([, value]) => value != null);
    detail.replaceChildren(make("p", "", make("b", "", isText || !node.index ? "" : path.map(name).join(" › "))),
      make("p", "quiet", [...facts.map(([title, value]) => `${title} ${figure(value)}`), ...node.tags].join(" · ")));
    if (!isText) {
      const player = node.index ? `who plays ${name(path.findLast((each) => !nodes[each.parent].tags.includes("chance")) ?? node)}` : "to move";
      detail.append(make("p", "quiet", `Values are for the player ${player}.`));
      if (!node.index && node.children.length && !line.length) detail.append(make("p", "", "The search never visited the move that it chose."));
    }
    if (node.note) detail.append(make("p", "response", node.note));
    if (node.board) detail.append(make("pre", "", node.board));
    if (node.picture) detail.append(Object.assign(make("img"), { src: node.picture, alt: "the state" }));
    if (isText) {
      const kind = (each) => `${each === node ? "own" : ""} ${each.children.length > 1 ? "forked" : ""}`;
      detail.append(make("p", "response", ...path.map((each) => make("span", kind(each), ...each.pieces.map(shaded)))));
    }
  }

  function select(node, unfold) {
    selected = node.index;
    if (unfold !== undefined) unfold ? open.add(selected) : open.delete(selected);
    shown = [];
    for (const stack = [nodes[0]]; stack.length; ) {
      const each = stack.pop();
      shown.push(each);
      if (open.has(each.index)) for (const child of each.children.toReversed()) stack.push(child);
    }
    canvas.style.height = `${shown.length * HEIGHT}px`;
    const top = shown.indexOf(node) * HEIGHT;
    if (scroller.clientHeight) scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + HEIGHT - scroller.clientHeight));
    draw();
    describe(node);
  }

  function unfoldOnly(indices, chosen = 0) {
    open = new Set(indices);
    select(nodes[chosen]);
  }

  Object.assign(scroller, { role: "tree", ariaLabel: "Search tree", tabIndex: 0, onscroll: draw });
  scroller.onkeydown = (event) => {
    const node = nodes[selected], step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step) select(shown[shown.indexOf(node) + step] ?? node);
    else if (event.key === "ArrowRight") select(node, true);
    else if (event.key === "ArrowLeft") select(open.has(selected) ? node : nodes[node.parent ?? 0], false);
    else return;
    event.preventDefault();
  };
  const titles = isText ? ["leaves", "value", "adv."] : ["visits", "value", "prior"];
  host.replaceChildren(
    make("div", "toolbar", button("Principal line", () => unfoldOnly(principal, line.at(-1))),
      button("Unfold all", () => unfoldOnly(nodes.keys())), button("Fold all", () => unfoldOnly([0])),
      make("span", "quiet", `${cut ? "the most visited " : ""}${nodes.length.toLocaleString("en")} nodes`)),
    make("div", "panes", make("div", "list", make("div", "row heading", make("span", "fold"),
      make("span", "move", isText ? "text, shaded by surprisal" : "move"), ...titles.map((title) => make("span", "figure", title))),
      scroller), detail));
  unfoldOnly([0]);
}

for (const data of document.querySelectorAll(".explorer > script")) explore(data.parentElement, JSON.parse(data.textContent));
