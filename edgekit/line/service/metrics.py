"""The service's figures, for Prometheus."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from edgekit.inspection.inspector import Verdict
from edgekit.line.desk import Desk
from edgekit.line.journal import InspectionRow
from edgekit.line.station import Station

BUCKETS = [0.001 * 2**power for power in range(14)]


class Metrics(Collector):
    def __init__(self, station: Station, desk: Desk) -> None:
        self._station, self._desk = station, desk
        self.registry = registry = CollectorRegistry()
        self._boards = Counter("edgekit_boards", "Boards judged.", ["verdict"], registry=registry)
        self._findings = Counter("edgekit_findings", "Findings reported.", ["label"], registry=registry)
        self._seconds = Histogram(
            "edgekit_inspect_seconds", "Time to judge a board.", buckets=BUCKETS, registry=registry
        )
        self.refused = Counter("edgekit_refused", "Requests that were not served.", ["status"], registry=registry)
        for verdict in get_args(Verdict):
            self._boards.labels(verdict)
        ProcessCollector(registry=registry)
        registry.register(self)
        station.listeners.append(self._add)

    def collect(self) -> Iterator[Metric]:
        readings, alarms = self._station.drift()
        alarm = GaugeMetricFamily("edgekit_drift_alarm", "1 while the line has drifted.", labels=["product"])
        now = GaugeMetricFamily("edgekit_drift", "A figure of the latest boards.", labels=["product", "signal"])
        trained = GaugeMetricFamily("edgekit_trained", "Its range at training.", labels=["signal", "end"])
        for product, own in readings.items():
            alarm.add_metric([product], product in alarms)
            for each in own:
                if each["now"] is not None:
                    now.add_metric([product, each["signal"]], each["now"])
        for each in next(iter(readings.values()), []):
            for end, value in zip(("lowest", "highest"), each["trained"] or (), strict=False):
                trained.add_metric([each["signal"], end], value)
        yield from (alarm, now, trained)
        yield GaugeMetricFamily("edgekit_waiting_for_review", "Boards to review.", len(self._desk.waiting()))
        yield InfoMetricFamily("edgekit_model", "The models in use.", self._station.judge.hashes)

    def _add(self, row: InspectionRow) -> None:
        self._boards.labels(row["verdict"]).inc()
        self._seconds.observe(row["ms"] / 1000)
        for each in row["detections"]:
            self._findings.labels(each["label"]).inc()
