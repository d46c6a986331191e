// Going from board to board, by keyboard and mouse.

import { byId, call, pictureAt } from "./api.js";
import { Board } from "./board.js";
import { showFigures } from "./figures.js";

const REFRESH_MS = 2000;
const SHORTEST_DRAG = 4; // In the screen's pixels. Anything less is a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const skipped = new Set();
const earlier = [];
let overview = null;
let board = null;
let busy = false; // Keys are ignored meanwhile, so that none acts on a board that the operator has not seen.

const tell = (text) => (byId("message").textContent = text);

async function guarded(work) {
  if (busy) return;
  busy = true;
  try {
    tell("");
    await work();
  } catch (error) {
    tell(error.message);
  } finally {
    busy = false;
  }
}

async function refresh() {
  overview = await (await call("review")).json();
  showFigures(overview);
}

async function open(record) {
  const path = `review/${record}`;
  const parts = record && (await Promise.all([call(path).then((answer) => answer.json()), pictureAt(`${path}/picture`), pictureAt(`${path}/golden`)]));
  for (const id of ["board", "work"]) byId(id).hidden = !parts;
  byId("idle").hidden = Boolean(parts);
  board = parts ? new Board(...parts, overview.classes) : null;
}

async function openNext() {
  if (board) earlier.push(board.row.record);
  await open(null);
  await refresh();
  if (overview.waiting.every((record) => skipped.has(record))) skipped.clear();
  const record = overview.waiting.find((each) => !skipped.has(each));
  await open(record).catch((error) => {
    skipped.add(record);
    throw error;
  });
}

const save = () =>
  guarded(async () => {
    if (board.undecided >= 0) {
      board.choose(board.undecided);
      throw new Error("Confirm or dismiss every finding first.");
    }
    await call(`review/${board.row.record}`, { method: "PUT", body: JSON.stringify({ defects: board.defects }) });
    await openNext();
  });
const skip = () => guarded(() => skipped.add(board.row.record) && openNext());
const back = () => guarded(() => earlier.length && open(earlier.pop()));

const KEYS = {
  enter: save,
  arrowright: skip,
  arrowup: () => board.choose(board.chosen - 1),
  arrowdown: () => board.choose(board.chosen + 1),
  c: () => board.decide("confirmed"),
  d: () => board.decide("dismissed"),
  n: () => board.addInMiddle(),
};

function actionFor({ key, shiftKey, altKey, repeat }) {
  if (shiftKey && key in ARROWS) return board && (() => board.nudge(ARROWS[key], altKey));
  if (repeat || altKey) return null; // A key that is held down must not decide one board after another.
  if (key === "ArrowLeft") return back;
  const label = /^[1-9]$/.test(key) && board?.classes[key - 1];
  return board && (label ? () => board.decide("confirmed", label) : KEYS[key.toLowerCase()]);
}

document.onkeydown = (event) => {
  const focused = event.target.matches("input, select") || (event.key === "Enter" && event.target.matches("button"));
  const action = !(busy || focused || event.ctrlKey || event.metaKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};

// A button that kept the focus after a click would take the next Enter for itself.
document.onmousedown = (event) => {
  if (event.target.closest("main button")) event.preventDefault();
};
for (const [id, action] of Object.entries({ save, skip, back, add: KEYS.n })) byId(id).onclick = action;

byId("picture").onpointerdown = (down) => {
  const [canvas, own] = [down.target, board];
  const start = own.pointOf(down);
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (move) => {
    const end = own.pointOf(move);
    const dragged = Math.hypot(move.clientX - down.clientX, move.clientY - down.clientY) >= SHORTEST_DRAG;
    own.outline = dragged && [Math.min, Math.max].flatMap((pick) => start.map((edge, axis) => pick(edge, end[axis])));
    own.draw();
  };
  canvas.onlostpointercapture = () => {
    const box = own.outline;
    canvas.onpointermove = own.outline = null;
    if (box) own.add(box);
    else own.chooseAt(start);
  };
};

async function poll() {
  await (board ? refresh().catch((error) => tell(error.message)) : guarded(openNext));
  setTimeout(poll, REFRESH_MS);
}
poll();
