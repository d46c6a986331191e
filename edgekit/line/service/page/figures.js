// Today's yield, the defects by class, and the drift.

import { byId } from "./api.js";

const rounded = (value) => (value === null ? "–" : String(Number(value.toPrecision(3))));

function tableRow(cells, className = "") {
  const row = Object.assign(document.createElement("tr"), { className });
  for (const text of cells) row.insertCell().textContent = text;
  return row;
}

export function showFigures({ verdicts, defects, readings, alarms, waiting }) {
  const boards = Object.values(verdicts).reduce((sum, count) => sum + count);
  byId("yield").textContent = boards ? `${((100 * verdicts.PASS) / boards).toFixed(1)}%` : "–";
  byId("boards").textContent = boards;
  byId("verdicts").textContent = `boards today: ${Object.entries(verdicts).map(([name, count]) => `${count} ${name}`).join(", ")}`;
  byId("waiting").textContent = waiting.length;

  const lines = Object.entries(alarms).map(([product, own]) => `Drift${product && ` on ${product}`}: ${own.join("; ")}.`);
  Object.assign(byId("alarms"), { hidden: !lines.length, textContent: lines.join("\n") });

  byId("defects").replaceChildren(...Object.entries(defects).map((cells) => tableRow(cells)));
  const rows = Object.entries(readings).flatMap(([product, own]) =>
    own.map(({ signal, now, trained, alarm }) => {
      const range = [...new Set((trained ?? [null]).map(rounded))].join(" to ");
      return tableRow([product, signal, rounded(now), range], alarm ? "alarm" : "");
    }),
  );
  byId("readings").replaceChildren(...rows);
}
