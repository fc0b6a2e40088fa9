"""The encoder and the decoder, from a study's grid of visual features to the next word."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.draft_manifest import WriterSizes
from models.tasks.chest_report.writer.mfpt import Fusion, KeyFeatures, StageAware

_DROPOUT = 0.1


@dataclass
class Cache:
    """What decoding has worked out so far, with one row for each draft."""

    memory: Tensor
    length: int = 0
    tensors: dict[tuple[nn.Module, str], Tensor] = field(default_factory=dict)

    def extend(self, owner: nn.Module, name: str, new: Tensor) -> Tensor:
        """Appends along the words, and returns them all."""
        before = self.tensors.get((owner, name))
        self.tensors[owner, name] = new if before is None else torch.cat([before, new], dim=1)
        return self.tensors[owner, name]

    def select(self, rows: Tensor) -> "Cache":
        return Cache(self.memory[rows], self.length, {key: tensor[rows] for key, tensor in self.tensors.items()})


class Attention(nn.Module):
    def __init__(self, sizes: WriterSizes) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(sizes.width, sizes.width), nn.Linear(sizes.width, sizes.width)
        self.keys_and_values, self._heads = nn.Linear(sizes.width, 2 * sizes.width), sizes.heads

    def forward(self, x: Tensor, keys_and_values: Tensor, mask: Tensor | None = None) -> Tensor:
        parts = (self.query(x), *keys_and_values.chunk(2, dim=2))
        query, keys, values = (part.unflatten(2, (self._heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, keys, values, mask)
        joined: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return joined


class DecoderLayer(nn.Module):
    def __init__(self, sizes: WriterSizes) -> None:
        super().__init__()
        width = sizes.width
        self.own, self.cross = Attention(sizes), Attention(sizes)
        self.fusion = Fusion(width) if sizes.mff else None
        self.key_features = KeyFeatures(width) if sizes.kfea else None
        self.feed = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        words = self.norms[0](x)
        so_far = cache.extend(self, "words", self.own.keys_and_values(words))
        earlier = torch.ones(x.shape[1], so_far.shape[1], dtype=torch.bool, device=x.device).tril(cache.length)
        x = x + self.dropout(self.own(words, so_far, earlier))
        if self.fusion:
            x = x + self.dropout(self.fusion(self.norms[1](x), cache.memory.mean(dim=1, keepdim=True)))
        if not cache.length:
            cache.extend(self, "image", self.cross.keys_and_values(cache.memory))
        context = self.cross(self.norms[1](x), cache.tensors[self, "image"])
        if self.key_features:
            context = self.key_features(cache.extend(self, "context", context), x.shape[1])
        x = x + self.dropout(context)
        fed: Tensor = x + self.dropout(self.feed(self.norms[2](x)))
        return fed


class Writer(nn.Module):
    def __init__(self, sizes: WriterSizes, visual_width: int, words: int) -> None:
        super().__init__()
        width = sizes.width
        self.standardise = nn.BatchNorm1d(visual_width, affine=False)
        self.enter = nn.Sequential(nn.Dropout(0.3), nn.Linear(visual_width, width))
        self.encoder = nn.ModuleList(
            nn.TransformerEncoderLayer(width, sizes.heads, width, _DROPOUT, batch_first=True, norm_first=True)
            for _ in range(sizes.layers)
        )
        self.stage_aware = StageAware(width, sizes.layers, sizes.mu) if sizes.sa else None
        self.encoded = nn.LayerNorm(width)
        self.embedding = nn.Embedding(words, width)
        self.decoder = nn.ModuleList(DecoderLayer(sizes) for _ in range(sizes.layers))
        self.leave = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))

    def encode(self, grids: Tensor) -> Cache:
        """From studies x cells x features, the views one after the other."""
        x = self.enter(self.standardise(grids.transpose(1, 2)).transpose(1, 2))
        stages = [x := layer(x) for layer in self.encoder]
        return Cache(self.encoded(self.stage_aware(stages) if self.stage_aware else x))

    def forward(self, words: Tensor, cache: Cache) -> Tensor:
        """The logits of the word after each of these, which follow those in the cache and are added to it."""
        x = self.embedding(words)
        places = torch.arange(cache.length, cache.length + words.shape[1], device=x.device)[:, None]
        angles = places / 10_000 ** torch.linspace(0, 1, x.shape[2] // 2, device=x.device)
        x = x + torch.cat([angles.sin(), angles.cos()], dim=1)
        for layer in self.decoder:
            x = layer(x, cache)
        cache.length += words.shape[1]
        logits: Tensor = self.leave(x)
        return logits
