const left = make("div"), opinion = make("p"), tree = make("div", "explorer"), status = make("p");
const title = make("h1"), toolbar = make("div", "toolbar");
status.role = "status";
document.body.append(title, toolbar, status, make("div", "sides", left, make("div", "", opinion, tree)));
let view, timer, asked = 0;

async function ask(wish, more = {}) {
  const mine = ++asked;
  clearTimeout(timer);
  try {
    const reply = await fetch(location.pathname, { method: "POST", body: JSON.stringify({ wish, turn: view?.turn, ...more }) });
    const answer = await reply.json();
    if (mine !== asked) return;
    if (answer.error) status.textContent = answer.error;
    else show(answer);
  } catch {
    status.textContent = "lightsearch is no longer running.";
  }
}

function grid(names, before) {
  const element = make("div", "grid"), counted = new Set();
  element.style.gridTemplateColumns = `repeat(${view.grid[0].length}, 1fr)`;
  for (const [place, [text, action]] of view.grid.flat().entries()) {
    const cell = make("button", "cell", make("span", ["X", "O"].includes(text) ? `stone ${text}` : "", text));
    cell.classList.toggle("changed", Boolean(text && before && before[place]?.[0] !== text));
    const visits = view.thought?.visits[action];
    if (visits && !counted.has(action)) cell.append(make("small", "", String(visits)));
    counted.add(action);
    Object.assign(cell, { disabled: !names.has(action), title: names.get(action) ?? text, onclick: () => ask("move", { action }) });
    element.append(cell);
  }
  return element;
}

function show(next) {
  const before = view?.grid?.flat();
  view = next;
  const names = new Map(view.moves), onGrid = new Set(view.grid?.flat().map(([, action]) => action));
  const seats = view.players === 2 ? [["New game: move first", 0], ["Move second", 1]] : [["New game", 0]];
  title.textContent = document.title = view.name;
  toolbar.replaceChildren(...[...seats, ["Watch", null]].map(([text, seat]) => button(text, () => ask("new", { seat }))),
    Object.assign(button("Hint", () => ask("hint")), { disabled: !names.size }));
  status.textContent = [...view.chance.map((name) => `Chance: ${name}.`), view.status,
    view.players === 2 && view.seat !== null && view.grid ? `You play ${["first, in red", "second, in yellow"][view.seat]}.` : []].flat().join(" ");
  left.replaceChildren(view.grid ? grid(names, before) : make("pre", "", view.board), make("div", "toolbar moves",
    ...view.moves.filter(([action]) => !onGrid.has(action)).map(([action, name]) => button(name, () => ask("move", { action })))));
  opinion.textContent = view.thought?.text ?? "The agent's search will appear here.";
  view.thought?.tree ? explore(tree, view.thought.tree) : tree.replaceChildren();
  if (view.waiting) timer = setTimeout(() => ask("agent"), view.seat === null ? 600 : 0);
}

ask("look");
