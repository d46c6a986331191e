"""Where every board is judged and recorded, whichever source it comes from."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from edgekit.core.console import say
from edgekit.core.errors import EdgekitError
from edgekit.core.files import PathLike, printable
from edgekit.core.images import ImageLike
from edgekit.inspection.inspector import Inspection
from edgekit.inspection.learning import not_learned
from edgekit.line.arrivals import Arrival
from edgekit.line.drift import Drift, Reading
from edgekit.line.journal import InspectionRow
from edgekit.line.judge import Judge, Setup
from edgekit.line.records import Keeping, Records

FROZEN = "the picture is exactly the same as the previous board's, so the camera may be frozen"
MAX_PRODUCTS = 50  # Whose drift is followed. The one that has been idle longest is forgotten.


class Camera:
    """Remembers a source's last pictures, to notice one that comes again.

    senders: how many programs may share the source. Each names its boards, and may send one again after a timeout.
    """

    def __init__(self, senders: int | None = None) -> None:
        self._named = senders is not None
        self._recent: deque[tuple[int, str]] = deque(maxlen=senders or 1)

    def repeats(self, fingerprint: int, name: str) -> bool:
        repeated = any(seen == fingerprint and not (self._named and board == name) for seen, board in self._recent)
        self._recent.append((fingerprint, name))
        return repeated


class Station(ExitStack):
    """It may be called from several threads. `listeners` get each new row, one row at a time."""

    def __init__(self, setup: Setup, out: PathLike | None, keeping: Keeping) -> None:
        super().__init__()
        self.setup, self.judge = setup, Judge(setup)
        self.callback(lambda: self.judge.close())
        self.records = self.enter_context(Records(Path(out), self.judge.inspector.classes, keeping)) if out else None
        self.listeners: list[Callable[[InspectionRow], object]] = []
        self.fault: str | None = None
        self._lock, self._reloading = threading.Lock(), threading.Lock()
        self._drifts: dict[str, Drift] = {}
        self._alarms: dict[str, list[str]] = {}

    def recall_drift(self) -> None:
        """Go on from this model's recorded boards, so that a restart does not make a drifted line the standard."""
        for row in filter(self._is_current, self.records.earlier() if self.records else ()):
            self._drift_of(row.get("product", "")).add(row)

    def drift(self) -> tuple[dict[str, list[Reading]], dict[str, list[str]]]:
        """Return the readings and the alarms, by product."""
        with self._lock:
            return {name: each.readings() for name, each in self._drifts.items()}, dict(self._alarms)

    def reload(self) -> None:
        """Open the models and golden boards anew. Boards that have begun end with the old ones."""
        with self._reloading:
            judge = Judge(self.setup)
            for model in judge.inspector.models:
                if cause := not_learned(model.manifest):
                    raise EdgekitError(f"the new model has not learned: {cause}")
            judge.warm_up()
            with self._lock:
                if judge.hashes != self.judge.hashes:
                    self._drifts, self._alarms = {}, {}
                self.judge = judge

    def answer(self, arrival: Arrival, camera: Camera | None = None, product: str | None = None) -> InspectionRow:
        """Judge and record a board. camera: its source, if that is live."""
        judge, picture, inputs = self.judge, None, None
        try:
            picture = arrival.read()
            inputs = judge.inputs_hash(picture) if self.records else None
            result = judge.inspector.inspect(picture)
            if arrival.check:
                arrival.check()
        except (EdgekitError, OSError) as error:
            result = Inspection("ERROR", str(error))
        with self._lock:
            if camera and result.fingerprint is not None and camera.repeats(result.fingerprint, arrival.name):
                result = result.doubting(FROZEN)
            row = _row(arrival.name, result, judge, inputs)
            if product is not None:
                row["product"] = product
            if camera and self._is_current(row):
                self._follow(row, result, product or "")
            self._record(row, picture, result)
            for listener in self.listeners:
                listener(row)
        return row

    def unless_recorded(self, arrivals: Iterable[Arrival]) -> Iterator[Arrival | InspectionRow]:
        """Yield a board's recorded row in its place, if that is of the very same picture, models and options."""
        rows = filter(self._is_current, self.records.earlier() if self.records else ())
        return self._replacing(arrivals, {row["image"]: row for row in rows})

    def _replacing(
        self, arrivals: Iterable[Arrival], recorded: dict[str, InspectionRow]
    ) -> Iterator[Arrival | InspectionRow]:
        for arrival in arrivals:
            earlier = recorded.pop(arrival.name, None)
            yield earlier if earlier and self._still_holds(earlier, arrival.read) else arrival

    def _still_holds(self, row: InspectionRow, read: Callable[[], ImageLike]) -> bool:
        try:
            return row["verdict"] != "ERROR" and row.get("inputs_sha256") == self.judge.inputs_hash(read())
        except (EdgekitError, OSError):
            return False

    def _record(self, row: InspectionRow, picture: ImageLike | None, result: Inspection) -> None:
        try:
            if self.records:
                self.records.add(row, picture, result)
            self.fault = None
        except EdgekitError as error:
            self.fault = f"the last board was not recorded: {error}"
            raise

    def _is_current(self, row: InspectionRow) -> bool:
        return all(row.get(key) == self.judge.hashes.get(key) for key in ("model_sha256", "anomaly_sha256"))

    def _drift_of(self, product: str) -> Drift:
        self._drifts[product] = self._drifts.pop(product) if product in self._drifts else Drift(self.judge.manifest)
        if len(self._drifts) > MAX_PRODUCTS:
            idle = next(iter(self._drifts))
            del self._drifts[idle]
            self._alarms.pop(idle, None)
        return self._drifts[product]

    def _follow(self, row: InspectionRow, result: Inspection, product: str) -> None:
        drift = self._drift_of(product)
        if result.levels:
            row["light"] = result.levels.white
        drift.add(row, result.levels)
        earlier = self._alarms.pop(product, [])
        if alarms := drift.alarms():
            row["drift"] = self._alarms[product] = alarms
        if new := [alarm for alarm in alarms if alarm not in earlier]:
            say(printable(f"warning: drift{product and f' on {product}'}: {'; '.join(new)}"))


def _row(name: str, result: Inspection, judge: Judge, inputs: str | None) -> InspectionRow:
    row: InspectionRow = {
        "image": name,
        "verdict": result.verdict,
        "reason": result.reason,
        "detections": result.found.to_json() if result.found else [],
        "score": result.score and round(result.score, 4),
        "ms": round(result.ms, 1),
        "time": datetime.now().astimezone().isoformat(timespec="milliseconds"),
        **judge.hashes,  # type: ignore[typeddict-item]
        "inputs_sha256": inputs,
    }
    if result.parts:
        row["parts"] = result.parts
    return row
