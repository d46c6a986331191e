// The board under review: its findings, what the operator has decided on each, and their pictures.

import { byId } from "./api.js";

const SMALLEST_BOX = 2;
const LEAST_ZOOMED_SIDE = 64;
const STATES = { open: "Undecided", confirmed: "Defect", dismissed: "No defect" };

const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Board {
  constructor(row, picture, golden, classes) {
    Object.assign(this, { row, picture, golden, chosen: 0, outline: null });
    const state = row.decision ? "confirmed" : "open";
    this.findings = (row.decision ?? row.detections).map((each) => ({ ...each, state }));
    this.classes = [...new Set([...classes, ...this.findings.map((each) => each.label)])];
    Object.assign(byId("verdict"), { textContent: row.verdict, className: row.verdict });
    byId("name").textContent = row.product ? `${row.image} (${row.product})` : row.image;
    byId("reason").textContent = row.reason;
    Object.assign(byId("picture"), { width: picture.width, height: picture.height });
    byId("picture").style.setProperty("--aspect", picture.width / picture.height);
    byId("findings").replaceChildren(...this.findings.map((_, index) => this.#newItem(index)));
    this.findings.forEach((_, index) => this.#showItem(index));
    this.choose(0);
  }

  get undecided() {
    return this.findings.findIndex((each) => each.state === "open");
  }

  get defects() {
    return this.findings.filter((each) => each.state === "confirmed").map(({ box, label }) => ({ box, label }));
  }

  choose(index) {
    this.chosen = clamp(index, 0, Math.max(0, this.findings.length - 1));
    [...byId("findings").children].forEach((item, at) => (item.ariaCurrent = at === this.chosen));
    byId("findings").children[this.chosen]?.scrollIntoView({ block: "nearest" });
    this.draw();
  }

  chooseAt([x, y]) {
    const index = this.findings.findLastIndex(({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3]);
    this.choose(index < 0 ? this.chosen : index);
  }

  decide(state, label, index = this.chosen) {
    if (!this.findings[index]) return;
    Object.assign(this.findings[index], { state }, label && { label });
    this.#showItem(index);
    this.choose(this.undecided < 0 ? index : this.undecided);
  }

  // A new box stays undecided, so that a slip of the mouse does not become a label.
  add(box) {
    const index = this.findings.push({ box: this.#within(box), label: this.classes[0], state: "open" }) - 1;
    byId("findings").append(this.#newItem(index));
    this.#showItem(index);
    this.choose(index);
  }

  addInMiddle() {
    const { width, height } = this.picture;
    const reach = Math.max(width, height) / 40;
    this.add([width / 2 - reach, height / 2 - reach, width / 2 + reach, height / 2 + reach]);
  }

  // A step is a quarter of the box, so that it is neither slow on a large picture nor coarse on a small defect.
  nudge([right, down], resize) {
    const finding = this.findings[this.chosen];
    if (!finding) return;
    const [x1, y1, x2, y2] = finding.box;
    const [dx, dy] = [right * Math.max(1, (x2 - x1) / 4), down * Math.max(1, (y2 - y1) / 4)];
    finding.box = this.#within(resize ? [x1, y1, x2 + dx, y2 + dy] : [x1 + dx, y1 + dy, x2 + dx, y2 + dy]);
    this.#showItem(this.chosen);
    this.draw();
  }

  pointOf(event) {
    const { left, top, width } = byId("picture").getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((length) => (length * this.picture.width) / width);
  }

  draw() {
    const canvas = byId("picture");
    const pen = canvas.getContext("2d");
    const pixel = canvas.width / (canvas.clientWidth || canvas.width);
    pen.drawImage(this.picture, 0, 0);
    this.findings.forEach(({ box, state }, index) => {
      if (index === this.chosen) stroke(pen, box, "chosen", 3 * pixel, 5 * pixel);
      stroke(pen, box, state, 2 * pixel);
    });
    if (this.outline) stroke(pen, this.outline, "chosen", 2 * pixel);
  }

  #within(box) {
    const limits = [this.picture.width, this.picture.height];
    const starts = limits.map((limit, axis) => clamp(box[axis], 0, limit - SMALLEST_BOX));
    return [...starts, ...limits.map((limit, axis) => clamp(box[axis + 2], starts[axis] + SMALLEST_BOX, limit))];
  }

  #newItem(index) {
    const item = byId("finding").content.firstElementChild.cloneNode(true);
    const select = item.querySelector("select");
    select.append(...this.classes.map((name, at) => new Option(at < 9 ? `${at + 1} ${name}` : name, name)));
    select.onchange = () => {
      this.decide("confirmed", select.value, index);
      select.blur();
    };
    item.querySelector(".confirm").onclick = () => this.decide("confirmed", null, index);
    item.querySelector(".dismiss").onclick = () => this.decide("dismissed", null, index);
    for (const figure of item.querySelectorAll("figure")) figure.onclick = () => this.choose(index);
    item.querySelector(".golden").hidden = !this.golden;
    return item;
  }

  #showItem(index) {
    const { box, label, score, state } = this.findings[index];
    const item = byId("findings").children[index];
    item.className = state;
    item.querySelector(".state").textContent = STATES[state] + (score === undefined ? "" : `, score ${score.toFixed(2)}`);
    item.querySelector("select").value = label;
    zoom(item.querySelector(".own"), this.picture, box, state);
    if (this.golden) zoom(item.querySelector(".golden canvas"), this.golden, box, "dismissed");
  }
}

function stroke(pen, [x1, y1, x2, y2], colour, lineWidth, margin = 0) {
  Object.assign(pen, { strokeStyle: colourOf(colour), lineWidth });
  pen.strokeRect(x1 - margin, y1 - margin, x2 - x1 + 2 * margin, y2 - y1 + 2 * margin);
}

function zoom(canvas, picture, box, colour) {
  const side = Math.max(LEAST_ZOOMED_SIDE, 2 * (box[2] - box[0]), 2 * (box[3] - box[1]));
  const scale = canvas.width / side;
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(scale, scale);
  pen.translate((side - box[0] - box[2]) / 2, (side - box[1] - box[3]) / 2);
  pen.drawImage(picture, 0, 0);
  stroke(pen, box, colour, 2 / scale);
}
