"""`wetread evaluate`, on a few and on many of the chest model's test films."""

from benchmarks.speed.features.gaps import after_importing, command, gaps
from benchmarks.speed.features.models.bare import FLOOR, bare_model
from benchmarks.speed.features.models.subsets import write_subset
from models.data.images import load_image
from tests.support.data import examples


def main(folder):
    """Yield the gaps."""
    for count in (40, 300):
        chosen = examples("chest", "chestxray14-384.zip", "test")[:count]
        evaluate = command("evaluate", "chest", write_subset(folder / str(count), chosen))
        bare = bare_model("chest", "float32", [load_image(example.file) for example in chosen])
        yield from gaps(
            {f"`evaluate`, {count} films": evaluate}, f"imports, {FLOOR}", after_importing("torch", bare), 1
        )
