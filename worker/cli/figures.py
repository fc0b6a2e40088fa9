"""A classifier's figures, as tables for the terminal."""

from models.bundle.manifest import Figures, FilmFigures, Label, Manifest
from models.data.examples import SAMPLING_NOTES
from worker.cli.common import print_table


def print_figures(manifest: Manifest, figures: Figures) -> None:
    """Print what was measured on one split of one data set."""
    print(f"{manifest.name} on {figures.images} {figures.split} images of {figures.data}, with 95% intervals")
    if figures.sampling:
        print(SAMPLING_NOTES[figures.sampling])
    rows = []
    for label, got in zip(manifest.labels, figures.labels.values(), strict=True):
        right = f"{got.right_flags} of {got.flags}" if got.flags else None
        rows.append((label.name, got.positives, got.auc, _threshold(label), got.sensitivity, got.specificity, right))
    print_table(("finding", "positives", "AUC", "threshold", "sensitivity", "specificity", "flags right"), rows)
    print(f"Mean AUC {figures.mean_auc}. The suitability check would decline {figures.declined} of these images.")
    if figures.flags_without_finding is not None:
        print(f"An image with no finding gets {figures.flags_without_finding:.2f} flags on average.")
    if figures.films:
        _print_whole_images(figures.films)
    _print_places(figures)
    print()


def _threshold(label: Label) -> str | float:
    if label.threshold is None:
        return "not assessed"
    return "only borderline" if label.borderline_only else label.threshold


def _print_whole_images(films: FilmFigures) -> None:
    print()
    rows = [
        ("flagged", films.normal_flagged, films.abnormal_flagged, films.flags_right),
        ("flagged or borderline", films.normal_listed, films.abnormal_listed, None),
    ]
    print_table(("as served", "of the normal", "of the abnormal", "flags right"), rows)


def _print_places(figures: Figures) -> None:
    rows = [
        (name, f"{got.places.in_box} of {got.places.films}", f"{got.places.right_sides} of {got.places.sides}")
        for name, got in figures.labels.items()
        if got.places
    ]
    if rows:
        print()
        print_table(("right flags with a box", "first region's centre in the box", "side right"), rows)
