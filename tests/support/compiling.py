"""python -m tests.support.compiling

Compiles the shipped bundles for this processor. Otherwise every daemon among the first tests would do that at once.
"""

from concurrent.futures import ThreadPoolExecutor

from models.bundle import backbones
from models.bundle.folders import shipped_bundles
from models.inference.runtime.devices import choose_device
from models.inference.runtime.loading import load


def compile_bundle(bundle):
    load(bundle, backbones.verified(bundle.manifest.backbone), choose_device("cpu"), "auto").at("float32")


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(compile_bundle, shipped_bundles()))
