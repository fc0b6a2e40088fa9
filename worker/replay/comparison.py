"""Comparing what a job recorded with what its rerun computed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from models.bundle.manifest import reaches
from models.bundle.registry import NARROW_TOLERANCE
from worker.replay.records import Verdict

_FLOAT32_TOLERANCE = 0.002
_HOW_IT_RAN = ("device", "precision", "runtime")

Json = dict[str, Any]


@dataclass(frozen=True)
class Difference:
    """One way in which two runs differ, apart from their scores."""

    words: str
    tolerated: bool
    """Rounding on other hardware could explain it."""


def compare(then: Json, now: Json) -> tuple[Verdict, Json]:
    """The verdict on two provenances of one job, given as JSON, and the details that a report shows."""
    tolerance = _FLOAT32_TOLERANCE if then["precision"] == now["precision"] == "float32" else NARROW_TOLERANCE
    pairs = list(zip(then["images"], now["images"], strict=True))
    changes = [
        abs(old["scores"][label] - score)
        for old, new in pairs
        for label, score in new["scores"].items()
        if label in old["scores"]
    ]
    differences = [difference for old, new in pairs for difference in _of_image(old, new, tolerance)]
    if then.get("draft") != now.get("draft"):
        differences.append(Difference("the draft's text has changed", False))
    elif then.get("draft"):
        changes.append(abs(then["draft_score"] - now["draft_score"]))
    if then["thresholds"] != now["thresholds"]:
        differences.append(Difference("the thresholds are not the same", True))
    largest = round(max(changes, default=0.0), 4)
    flips = [flip for old, new in pairs for flip in _flips(old, new, then["thresholds"], now["thresholds"])]
    if flips and then["thresholds"] != now["thresholds"]:
        verdict = Verdict.DIFFERENT  # No rounding explains these.
    elif largest > tolerance or not all(difference.tolerated for difference in differences):
        verdict = Verdict.DIFFERENT
    elif largest or differences:
        verdict = Verdict.WITHIN_TOLERANCE
    else:
        verdict = Verdict.IDENTICAL
    runs = {name: [then[name], now[name]] for name in ("bundle", *_HOW_IT_RAN)}
    software = {name: [used, now["software"].get(name, used)] for name, used in then["software"].items()}
    other_software = {name: versions for name, versions in software.items() if versions[0] != versions[1]}
    return verdict, {
        "largest_change": largest,
        "tolerance": tolerance,
        "flips": flips,
        "differences": [difference.words for difference in differences],
        **runs,
        "other_software": other_software,
        "causes": [] if verdict == Verdict.IDENTICAL else _causes(runs, other_software),
    }


def _causes(runs: Json, other_software: Json) -> list[str]:
    """What was not the same for the two runs, and so can explain a difference."""
    (old_bundle, new_bundle), causes = runs["bundle"], []
    if old_bundle != new_bundle:
        causes.append("another bundle ran")
    for name, (old, new) in ({name: runs[name] for name in _HOW_IT_RAN} | other_software).items():
        if old != new:
            causes.append(f"{name.replace('_', ' ')} was {old} and is {new}")
    return causes or ["the bundle, device, precision and software are all as recorded, so the cause is not known"]


def _flips(old: Json, new: Json, old_thresholds: Json, new_thresholds: Json) -> Iterator[Json]:
    """The flags that came or went on one image. A flag that goes because its image is no longer read counts too."""
    for label in old["scores"] | new["scores"]:
        before, after = _flag(old, old_thresholds, label), _flag(new, new_thresholds, label)
        if bool(before["flagged"]) != bool(after["flagged"]):
            yield {"sop_instance_uid": old["sop_instance_uid"], "label": label, "recorded": before, "replayed": after}


def _flag(image: Json, thresholds: Json, label: str) -> Json:
    score, threshold = image["scores"].get(label), thresholds.get(label)
    flagged = None if score is None or threshold is None else reaches(score, threshold)
    return {"score": score, "threshold": threshold, "flagged": flagged}


def _of_image(old: Json, new: Json, tolerance: float) -> Iterator[Difference]:
    name = f"image {old['sop_instance_uid']}"
    if old["status"] != new["status"]:
        yield Difference(f"{name} was {old['status']} and is {new['status']}: {new['reason'] or old['reason']}", False)
        return
    if old["scores"].keys() != new["scores"].keys():
        yield Difference(f"{name} is scored for other findings", False)
    if old.get("input_sha256") != new.get("input_sha256"):
        yield Difference(f"{name} does not give the network exactly the same input", True)
    for label in old.get("places", {}).keys() & new.get("places", {}).keys():
        sides = {image["places"][label]["side"] for image in (old, new)}
        if len(sides) > 1:  # Rounding can decide whether a side is named, but not which.
            yield Difference(f"{name} does not have the same side for {label}", None in sides)
    (old_counts, old_places), (new_counts, new_places) = _coverage(old), _coverage(new)
    slack = math.ceil(tolerance * max(old_counts.values(), default=0))
    for what in old_counts | new_counts:
        before, after = old_counts.get(what, 0), new_counts.get(what, 0)
        if before != after:
            yield Difference(f"{name} had {before} {what} and has {after}", abs(before - after) <= slack)
    if old_counts == new_counts and old_places != new_places:
        yield Difference(f"{name} has its flags in other places", False)


def _coverage(image: Json) -> tuple[dict[str, int], list[str]]:
    """Of a slide or a recording: how much was read and flagged, and where."""
    if slide := image.get("slide"):
        counts = {"fields read": slide["read_fields"], "fields flagged": slide["flagged_fields"]}
        return counts, sorted(str(region["corners_mm"]) for region in slide["regions"])
    if recording := image.get("recording"):
        tracks = recording["tracks"]
        counts = {f"frames flagged for {track['label']}": track["flagged_frames"] for track in tracks}
        events = [event for track in tracks for event in track["events"]]
        places = (str([event["first_frame"], event["last_frame"], event["seconds"]]) for event in events)
        return {"frames read": recording["read_frames"], **counts}, sorted(places)
    return {}, []
