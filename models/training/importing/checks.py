"""Running an imported network to find the mistakes in a card that would give wrong scores and no error."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from models.bundle.manifest import Preprocessing
from models.errors import ModelError, NoScoreError
from models.inference.pictures import as_card_says
from models.inference.pictures.preprocessing import Picture, prepare
from models.inference.predictors.networks.interface import ROUNDING, ImportedNetwork, scores_of
from models.inference.runtime.networks import known_pattern
from models.training.importing.card import Card, CardExample

log = logging.getLogger(__name__)

TOLERANCE = 0.01
"""How far a score may be from that of an example."""
_OTHER_INPUTS: dict[str, tuple[object, ...]] = {
    "order": ("rgb", "bgr"),
    "fit": ("stretch", "crop", "pad"),
    "resize": ("bilinear", "bicubic", "area", "gaussian"),
    "transpose": (False, True),
    "antialias": (True, False),
}


def check_outputs(network: ImportedNetwork, card: Card, how: Preprocessing, own_activation: str | None) -> None:
    """Raise `ModelError` unless the outputs for some test pictures are what the card's activation needs.

    `own_activation` is one that was seen at the end of the network.
    """
    pattern = known_pattern(how.colour)
    noise = np.random.default_rng(0).random(pattern.shape, np.float32)
    inputs = [prepare(picture, how) for picture in (pattern, pattern, noise, pattern**4, 1 - pattern[::-1] ** 4)]
    try:
        outputs = torch.stack([network.outputs(prepared) for prepared in inputs])
    except (AssertionError, RuntimeError) as error:
        raise ModelError(f"the network cannot run on an input of size {list(card.input.size)}: {error}") from error
    if not outputs.isfinite().all():
        raise ModelError("the network's output is not finite on a test picture: check its weights, and mean and std")
    if not torch.allclose(outputs[0], outputs[1], atol=1e-5):
        raise ModelError(
            "the network gives one picture other outputs each time: call eval() on it, and export it again"
        )
    _check_activation(outputs, card.activation, own_activation)
    if (outputs == outputs[0]).all():
        log.warning("the network gives every test picture the same scores: check its weights, and mean and std")


def _check_activation(outputs: Tensor, activation: str, own_activation: str | None) -> None:
    low, high, several = float(outputs.min()), float(outputs.max()), outputs.shape[1] > 1
    are_scores = low >= -ROUNDING and high <= 1 + ROUNDING
    if activation == "none":
        if not are_scores:
            raise ModelError(
                f"the network gives outputs from {low:.3g} to {high:.3g}, and scores run from 0 to 1: "
                'for logits, set activation to "sigmoid" or "softmax"'
            )
    elif are_scores and (own_activation or (several and _add_up_to_one(outputs))):
        raise ModelError(
            f"the network ends in {own_activation or 'Softmax'} already, and {activation} would be applied on top of "
            'that: set activation = "none"'
        )
    elif activation == "sigmoid" and several and _add_up_to_one(outputs.exp()):
        raise ModelError('the network ends in LogSoftmax, so no sigmoid could pass 0.5: set activation = "softmax"')


def _add_up_to_one(rows: Tensor) -> bool:
    """Whether every row does. Rows that are all the same prove nothing."""
    return bool(((rows.sum(dim=1) - 1).abs() < ROUNDING).all() and (rows != rows[0]).any())


def check_example(network: ImportedNetwork, card: Card, example: CardExample, picture: Picture) -> None:
    """Raise `ModelError` unless the picture gets the scores that the site's own code gave it."""
    ours = _scores(network, card, picture)
    if _agree(ours, example.scores):
        return
    worst = max(example.scores, key=lambda name: abs(ours[name] - example.scores[name]))
    hint = next(_causes(network, card, example, picture, ours), "check mean, std and the order of the labels")
    raise ModelError(
        f"the example {example.image} gets {ours[worst]:.3f} for {worst}, "
        f"and the card expects {example.scores[worst]:.3f}: {hint}"
    )


def _scores(network: ImportedNetwork, card: Card, picture: Picture) -> dict[str, float]:
    outputs = network.outputs(as_card_says.prepare(picture, card.input))
    return dict(zip(card.outputs, scores_of(outputs, card.activation).tolist(), strict=True))


def _agree(ours: Mapping[str, float], expected: Mapping[str, float]) -> bool:
    return all(abs(ours[name] - score) <= TOLERANCE for name, score in expected.items())


def _causes(
    network: ImportedNetwork, card: Card, example: CardExample, picture: Picture, ours: Mapping[str, float]
) -> Iterator[str]:
    """What may be wrong, the surest first. Most are single changes to the card with which the example would fit."""
    got, expected = sorted(ours.values()), sorted(example.scores.values())
    if len(got) == len(expected) and np.allclose(got, expected, rtol=0, atol=TOLERANCE):
        yield "the same scores come in another order, so the labels are not in the order of the outputs"
    changes: list[tuple[str, object, Card]] = [
        (key, value, card.model_copy(update={"input": card.input.model_copy(update={key: value})}))
        for key, values in _OTHER_INPUTS.items()
        for value in values
        if key != "transpose" or card.input.size[0] == card.input.size[1]
    ]
    changes += [
        ("activation", one, card.model_copy(update={"activation": one})) for one in ("sigmoid", "softmax", "none")
    ]
    for key, value, changed in changes:
        try:
            if _agree(_scores(network, changed, picture), example.scores):
                yield f"it would fit with {key} = " + (f'"{value}"' if isinstance(value, str) else str(value).lower())
        except NoScoreError:
            continue
    if np.atleast_3d(picture).shape[2] == 1 and np.ptp(picture) < 1:
        yield "wetread stretches a grey picture to run from 0 to 1, and so must your code; also check mean and std"
