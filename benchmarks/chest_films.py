"""The chest card's figures, from `wetread read` with default settings on the published files, each wrapped as DICOM.

python -m benchmarks.chest_films ORIGINALS [SPLIT] [MODEL]

ORIGINALS holds a folder for each data set, as the card describes them. No header says what a film shows, so its pixels
alone decide whether it is read.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from models.data.layouts.boxes import read_boxes
from models.data.layouts.tables import rows, word
from models.evaluation.metrics import mean_auc
from models.inference.pictures.places import centre_of
from models.tasks.chest.labels import FINDINGS, VOCABULARY
from models.training.chest.film_cache import through_codec
from tests.support.commands import WETREAD
from tests.support.films import encoded, film
from worker.cli.common import print_table


def noisy(pixels):
    """Add Gaussian noise of 2% of the range."""
    return (pixels + np.random.default_rng(0).normal(0, 0.02 * 255, pixels.shape)).round().clip(0, 255).astype(np.uint8)


def shrunk(pixels):
    """Resize to 384 pixels each way."""
    return np.asarray(Image.fromarray(pixels).resize((384, 384), Image.Resampling.LANCZOS))


CHANGES = {
    "WebP 75": lambda pixels: through_codec(pixels, "WEBP", 75),
    "JPEG 75": lambda pixels: through_codec(pixels, "JPEG", 75),
    "noise of 2%": noisy,
    "two pixels cropped": lambda pixels: pixels[2:-2, 2:-2],
    "a black border of 15%": lambda pixels: np.pad(pixels, round(0.15 * len(pixels))),
    "shrunk to 384 pixels, as WebP 75": lambda pixels: through_codec(shrunk(pixels), "WEBP", 75),
    "mirrored, with no tag": lambda pixels: pixels[:, ::-1],
}


def table(folder, split):
    """Return the rows of one split of `labels.csv`, each with its file as `path` and its labels as `has`."""
    listed = [cells for _, cells in rows(folder / "labels.csv", ("image", "labels")) if cells["split"] == split]
    return [
        cells | {"path": folder / cells["image"], "has": set(map(word, cells["labels"].split("|")))} for cells in listed
    ]


def read(model, films, change=np.asarray):
    """Wrap the films as DICOM and run `wetread read`. Return each film's row, merged with its result."""
    with tempfile.TemporaryDirectory() as folder:
        for number, row in enumerate(films):
            pixels = np.ascontiguousarray(change(np.asarray(Image.open(row["path"]).convert("L"))))
            Path(folder, f"{number}.dcm").write_bytes(encoded(film(pixels, 8, StudyInstanceUID=f"2.25.{number}")))
        run = subprocess.run([WETREAD, "read", folder, "--model", model, "--json"], capture_output=True, check=True)
    lines = {line["study_uid"]: line for line in map(json.loads, run.stdout.splitlines())}
    return [row | lines[f"2.25.{number}"] for number, row in enumerate(films)]


def flags(result):
    """Return the flagged labels of a result."""
    return {finding["label"] for finding in result["findings"] if finding["flagged"]}


def listed(result):
    """Return the flagged and borderline labels of a result."""
    return flags(result) | {finding["label"] for finding in result["findings"] if finding["borderline"]}


def share(outcomes):
    """Format how many of the outcomes are true."""
    outcomes = list(map(bool, outcomes))
    return f"{sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})" if outcomes else None


def whole_films(name, results):
    """Return one data set's row of the table of whole films."""
    normal = [result for result in results if "no_finding" in result["has"]]
    abnormal = [result for result in results if "no_finding" not in result["has"]]
    right = [label in result["has"] for result in results for label in flags(result)]
    done = [result for result in results if result["findings"]]
    truth = np.array([[label in result["has"] for label in FINDINGS] for result in done])
    auc = mean_auc(truth, np.array([[finding["score"] for finding in result["findings"]] for result in done]))[0]
    levels = [share(map(level, part)) for level in (flags, listed) for part in (normal, abnormal)]
    return name, share(result["findings"] for result in results), *levels, share(right), f"{auc:.3f}"


def places(results, boxes):
    """Return for each finding how often a right flag's first region is centred in a box, and its side is right."""
    in_box, right_side = defaultdict(list), defaultdict(list)
    for result in results:
        for finding in result["findings"]:
            own = [box for box in boxes.get(result["image"], ()) if box.label == finding["label"]]
            if own and finding["regions"]:
                x, y = centre_of(finding["regions"][0])
                in_box[finding["label"]].append(any(b.left <= x <= b.right and b.top <= y <= b.bottom for b in own))
            if own and finding.get("side"):
                left, _, right, _ = result["images"][0]["area"]
                sides = ["right" if box.left + box.right < left + right else "left" for box in own]
                right_side[finding["label"]].append(finding["side"] in sides)
    for counted in (in_box, right_side):
        counted["all"] = [outcome for outcomes in counted.values() for outcome in outcomes]
    return [(label, share(in_box[label]), share(right_side[label])) for label in sorted({*in_box, *right_side})]


def steadiness(model, results):
    """Yield for each change to the films how many flags it adds or removes."""
    for name, change in CHANGES.items():
        changed = read(model, results, change)
        moved = sum(len(flags(before) ^ flags(after)) for before, after in zip(results, changed, strict=True))
        total = sum(len(flags(result)) for result in results)
        mirrored = share(result["images"][0].get("mirrored") for result in changed)
        yield name, f"{moved} of {total} ({moved / total:.1%})", share(one["findings"] for one in changed), mirrored


def main(originals, split="test", model="chest"):
    """Print all the tables."""
    names = ("chestxray14-radiologists", "chestxray14", "iu-xray", "radiographs")
    radiologists, nih, indiana, others = (read(model, table(Path(originals, name), split)) for name in names)
    frontals = [result for result in indiana if result["view"] == "frontal"]
    columns = ("normal flagged", "abnormal flagged", "normal listed", "abnormal listed", "flags right", "mean AUC")
    print_table(("", "read", *columns), map(whole_films, names, (radiologists, nih, frontals)))
    found = [(label, share(label in flags(one) for one in frontals if label in one["has"])) for label in FINDINGS]
    raised = Counter(label for result in frontals for label in flags(result))
    print_table(("iu-xray", "cases flagged", "flags"), [(*row, raised[row[0]]) for row in found])
    kinds = defaultdict(list, {"iu-xray lateral": [result for result in indiana if result["view"] == "lateral"]})
    for result in others:
        kinds[result["labels"]].append(result)
    print_table(("kind", "read"), [(kind, share(one["findings"] for one in part)) for kind, part in kinds.items()])
    boxes = read_boxes(Path(originals, "chestxray14"), VOCABULARY)
    print_table(("true flags with a box", "centre in the box", "side right"), places(nih, boxes))
    print_table(
        ("change", "flags that come or go", "read", "taken as mirrored"), steadiness(model, radiologists + nih[::3])
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
