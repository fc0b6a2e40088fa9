"""The writer: an encoder-decoder transformer from a study's grid of visual features to the next word."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.bundle.draft_manifest import WriterSizes
from models.tasks.chest_report.writer.mfpt import Fusion, KeyFeatures, StageAware

_DROPOUT = 0.1


@dataclass
class DecoderCache:
    """The encoder's output and the decoder's key-value cache, with one row for each draft."""

    memory: Tensor
    """The encoder's output."""
    length: int = 0
    """The number of words decoded so far."""
    tensors: dict[tuple[nn.Module, str], Tensor] = field(default_factory=dict)

    def extend(self, owner: nn.Module, name: str, new: Tensor) -> Tensor:
        """Append the tensor of some new words to one of a layer's cached tensors, and return that of all words."""
        before = self.tensors.get((owner, name))
        self.tensors[owner, name] = new if before is None else torch.cat([before, new], dim=1)
        return self.tensors[owner, name]

    def select(self, rows: Tensor) -> "DecoderCache":
        """The cache of these rows, for the beams that the search keeps."""
        tensors = {key: tensor[rows] for key, tensor in self.tensors.items()}
        return DecoderCache(self.memory[rows], self.length, tensors)


class MultiHeadAttention(nn.Module):
    """Multi-head attention whose keys and values are projected by the caller, so that they can be cached."""

    def __init__(self, sizes: WriterSizes) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(sizes.width, sizes.width), nn.Linear(sizes.width, sizes.width)
        self.keys_and_values = nn.Linear(sizes.width, 2 * sizes.width)
        self._heads = sizes.heads

    def forward(self, x: Tensor, keys_and_values: Tensor, mask: Tensor | None = None) -> Tensor:
        """What each position of `x` gathers from the keys and values that the mask leaves it."""
        parts = (self.query(x), *keys_and_values.chunk(2, dim=2))
        query, keys, values = (part.unflatten(2, (self._heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, keys, values, mask)
        joined: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return joined


class DecoderLayer(nn.Module):
    """One pre-norm decoder layer: masked self-attention, MFF, cross-attention, KFEA and a feed-forward block."""

    def __init__(self, sizes: WriterSizes) -> None:
        super().__init__()
        width = sizes.width
        self.own, self.cross = MultiHeadAttention(sizes), MultiHeadAttention(sizes)
        self.fusion = Fusion(width) if sizes.mff else None
        self.key_features = KeyFeatures(width) if sizes.kfea else None
        self.feed = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, x: Tensor, cache: DecoderCache) -> Tensor:
        """The features of the new words `x`. Their keys and values are added to the cache."""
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
    """The encoder over the visual features, and the decoder that predicts each next word."""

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

    def encode(self, grids: Tensor) -> DecoderCache:
        """A fresh cache for decoding, from visual features of the shape studies x cells x features."""
        x = self.enter(self.standardise(grids.transpose(1, 2)).transpose(1, 2))
        stages = []
        for layer in self.encoder:
            x = layer(x)
            stages.append(x)
        return DecoderCache(self.encoded(self.stage_aware(stages) if self.stage_aware else x))

    def probe(self, grids: Tensor) -> Tensor:
        """A few logits after a few fixed words, which are a bundle's known answer."""
        words = torch.arange(8, device=grids.device).expand(len(grids), -1)
        logits: Tensor = self(words, self.encode(grids))
        return logits[:, -1, :8]

    def forward(self, words: Tensor, cache: DecoderCache) -> Tensor:
        """The logits of the word after each of `words`, which follow the cached words and are added to the cache."""
        x = self.embedding(words)
        # Sinusoidal positions, so that a draft may be longer than any training report.
        places = torch.arange(cache.length, cache.length + words.shape[1], device=x.device)[:, None]
        angles = places / 10_000 ** torch.linspace(0, 1, x.shape[2] // 2, device=x.device)
        x = x + torch.cat([angles.sin(), angles.cos()], dim=1)
        for layer in self.decoder:
            x = layer(x, cache)
        cache.length += words.shape[1]
        logits: Tensor = self.leave(x)
        return logits
