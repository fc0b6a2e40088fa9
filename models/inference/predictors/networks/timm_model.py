"""Running an architecture of timm with a site's weights."""

from collections.abc import Collection, Mapping
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from models.bundle.manifest import NetworkInput
from models.errors import ModelError
from models.inference.predictors.networks.interface import ImportedNetwork, log_odds
from models.inference.runtime.devices import device_name, without_tf32
from models.inference.runtime.engines.interface import Values
from models.inference.saliency import as_heat, evidence_for, hook, tracing


def architecture(name: str, card: NetworkInput, outputs: int) -> Any:
    """Build one of timm's architectures for this input, with random weights. Nothing is downloaded."""
    if not timm.is_model(name):
        raise ModelError(f"timm {timm.__version__} has no architecture {name!r}")
    try:
        config = timm.get_pretrained_cfg(name)
        size: dict[str, Any] = {"img_size": card.size} if config and config.fixed_input_size else {}
        return timm.create_model(name, num_classes=outputs, in_chans=card.channels, **size)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(f"timm cannot build {name} for an input of size {list(card.size)}: {error}") from error


class TimmNetwork(ImportedNetwork):
    """A timm model. Its heat maps come from gradients, if it is a plain ViT or ends in a feature map."""

    runtime = "torch"

    def __init__(self, model: Any, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        without_tf32()
        model.load_state_dict(tensors)
        self._model, self._device = model.eval().requires_grad_(False).to(device), device
        self.device_name = device_name(device)
        if isinstance(model, VisionTransformer):
            hook(model.get_submodule(f"blocks.{len(model.blocks) - 1}.norm1"))

    @torch.inference_mode()
    def outputs(self, prepared: Values) -> Tensor:
        """The outputs for one input of channels x height x width."""
        outputs: Tensor = self._model(self._batch(prepared))
        return outputs[0].cpu()

    def heat(self, prepared: Values, positions: Collection[int], activation: str) -> dict[int, Values]:
        """A heat map for the outputs at these positions. It takes a second pass, which only flagged pictures need."""
        with tracing() as traced:
            features = self._model.forward_features(self._batch(prepared))
            if not traced:
                if not (isinstance(features, Tensor) and features.ndim == 4):
                    return {}
                traced.append(features.requires_grad_())
            outputs = self._model.forward_head(features.clone())[0]
            odds = {one: log_odds(outputs, one, activation) for one in positions}
            return {one: as_heat(evidence_for(odds[one], traced[0], self._as_grids)[0]) for one in positions}

    def _batch(self, prepared: Values) -> Tensor:
        return torch.from_numpy(prepared)[None].to(self._device)

    def _as_grids(self, features: Tensor) -> Tensor:
        """Feature maps with their channels first, from a ViT's tokens or from maps with them first or last."""
        if features.ndim == 3:
            rows, columns = self._model.patch_embed.grid_size
            return torch.unflatten(features[:, -rows * columns :].transpose(1, 2), 2, (rows, columns))
        channels_last = features.shape[3] == self._model.num_features != features.shape[1]
        return features.permute(0, 3, 1, 2) if channels_last else features
