"""Small data sets, cut from the public ones."""

import csv


def write_subset(folder, examples):
    """Write examples as a folder with a table of labels, and return the folder."""
    folder.mkdir()
    with (folder / "labels.csv").open("w", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["image", "labels", "group", "split"])
        for example in examples:
            (folder / example.file.name).write_bytes(example.file.read_bytes())
            table.writerow([example.file.name, "|".join(example.classes), example.group, example.split])
    return folder
