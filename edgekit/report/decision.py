"""Whether a model is fit for the line, why, and what to collect next."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, get_args

from edgekit.data import Sample
from edgekit.inspection.bounds import trials_needed, upper_bound
from edgekit.inspection.escapes import Escapes
from edgekit.inspection.inspector import Inspection, Verdict
from edgekit.inspection.operating_point import OperatingPoint
from edgekit.inspection.thresholds import FALSE_REJECTS, SURE

ESCAPES = 0.03  # The limit if the user sets none.
ENOUGH_BOXES = 200  # Of one class. With more than this, further examples of the same kind add little.

Status = Literal["fit", "not proven", "not fit"]
HEADLINES: dict[Status, str] = {
    "fit": "This model is fit to deploy.",
    "not proven": "This model met its limits, but the test does not prove that it is fit to deploy.",
    "not fit": "This model is not fit to deploy.",
}


class Decision(TypedDict):
    status: Status
    headline: str
    reasons: list[str]
    verdicts: dict[str, dict[str, int]]  # For "good" and "defective" boards, the count of each verdict.
    advice: list[str]


class Trial(NamedTuple):
    """How a model did on labelled boards."""

    boards: Sequence[Sample]
    inspections: Sequence[Inspection]
    escapes: Escapes
    escape_bound: float
    independent: bool  # Whether the boards had no part in choosing the model or its thresholds.
    model_labelled: bool = False


def decide(
    trial: Trial, wanted: OperatingPoint, training_boxes: Mapping[str, int], not_learned: str | None
) -> Decision:
    verdicts = {kind: dict.fromkeys(get_args(Verdict), 0) for kind in ("good", "defective")}
    for board, inspection in zip(trial.boards, trial.inspections, strict=True):
        verdicts["defective" if len(board.labels) else "good"][inspection.verdict] += 1
    max_escape, max_stopped = wanted.max_escape or ESCAPES, wanted.max_false_rejects or FALSE_REJECTS
    findings = [_on_defects(trial, verdicts["defective"], max_escape), _on_good_boards(verdicts["good"], max_stopped)]
    if not_learned:
        findings.insert(0, ("not fit", f"It has not learned: {not_learned}. It will give no board a PASS."))
    if not trial.independent:
        findings.append(("not proven", "There is no test split, and the thresholds were fitted on these same boards."))
    if trial.model_labelled:
        findings.append(("not proven", "The labels are the teacher's, so a defect that it misses is not counted."))
    status = max((status for status, _ in findings), key=get_args(Status).index)
    advice = list(_advice(trial, verdicts, training_boxes, max_escape, max_stopped))
    reasons = [reason for _, reason in findings]
    return Decision(status=status, headline=HEADLINES[status], reasons=reasons, verdicts=verdicts, advice=advice)


def held_back(decision: Decision, how_worse: str) -> Decision:
    headline = "This model is worse than the previous one, and was not shipped."
    reasons = [f"{how_worse[0].upper()}{how_worse[1:]}.", *decision["reasons"]]
    return decision | {"status": "not fit", "headline": headline, "reasons": reasons}


def _on_defects(trial: Trial, verdicts: Mapping[str, int], limit: float) -> tuple[Status, str]:
    escapes = trial.escapes
    status, judged = _against(escapes["escape_rate"], trial.escape_bound, limit)
    passed = f"{verdicts['PASS']} of {sum(verdicts.values())} defective boards passed."
    return status, f"{passed} {escapes['escaped']} of {escapes['defects']} defects escaped, {judged}"


def _on_good_boards(verdicts: Mapping[str, int], limit: float) -> tuple[Status, str]:
    if not (good := sum(verdicts.values())):
        return "not proven", "No good boards were tested, so it is not known how many would be stopped."
    stopped = good - verdicts["PASS"]
    status, judged = _against(stopped / good, upper_bound(stopped, good), limit)
    return status, f"{stopped} of {good} good boards were stopped, {judged}"


def _against(rate: float, bound: float, limit: float) -> tuple[Status, str]:
    if rate > limit:
        return "not fit", f"which is {rate:.1%} and above the limit of {100 * limit:g}%."
    within = f"which is within the limit of {100 * limit:g}%. {SURE}, the true rate is at most {bound:.1%}."
    return "not proven" if bound > limit else "fit", within


def _advice(
    trial: Trial,
    verdicts: Mapping[str, Mapping[str, int]],
    training_boxes: Mapping[str, int],
    max_escape: float,
    max_stopped: float,
) -> Iterator[str]:
    escaping = {name: each for name, each in trial.escapes["per_class"].items() if each["escaped"]}
    for name, each in sorted(escaping.items(), key=lambda item: -item[1]["escaped"]):
        if each["escaped"] > max_escape * each["defects"]:
            count = training_boxes.get(name, 0)
            kind = name if count < ENOUGH_BOXES else f"{name} like those that escaped"
            yield (
                f"Label more examples of {kind}: {each['escaped']} of {each['defects']} escaped, "
                f"and training had {count}."
            )
    good, defective = (sum(verdicts[kind].values()) for kind in ("good", "defective"))
    if good - verdicts["good"]["PASS"] > max_stopped * good:
        yield "Collect good boards of the designs that are stopped, and train again with --good."
    elif good < (needed := trials_needed(max_stopped)):
        yield f"Test at least {needed} good boards, where this test had {good}. Add them to the test split."
    if trial.escapes["escape_rate"] <= max_escape < trial.escape_bound:
        needed = trials_needed(max_escape)
        amount = f"at least {needed}" if defective < needed else "more"
        yield f"Test {amount} defective boards, where this test had {defective}."
    if doubted := sum(bool(each.doubts and not each.found) for each in trial.inspections):
        yield f"Train on pictures like the {doubted} that the model could not judge. edgekit inspect lists them."
    if not trial.independent:
        yield "Set labelled boards aside as a test split, preferably from another lot or day."
