"""Channel and spatial attention: the two halves of a convolutional block attention module (CBAM)."""

import torch
from torch import Tensor, nn


class ChannelAttention(nn.Module):
    """Attention that weights each channel of a feature map, from the channels' means and maxima."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = channels // reduction
        self.shared = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, x: Tensor) -> Tensor:
        """Return the feature map with each channel multiplied by its weight."""
        weights: Tensor = self.shared(x.mean((2, 3))) + self.shared(x.amax((2, 3)))
        return x * weights.sigmoid()[:, :, None, None]


class SpatialAttention(nn.Module):
    """Attention that weights each position of a feature map, from the mean and maximum over its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(2, 1, kernel_size=3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        """Return the feature map with each position multiplied by its weight."""
        weights: Tensor = self.convolution(torch.stack([x.mean(1), x.amax(1)], dim=1))
        return x * weights.sigmoid()


class AddedAttention(nn.Module):
    """A whole CBAM, to be added to a pretrained block.

    It starts as the identity, so that the block keeps what it has learned.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel, self.spatial = ChannelAttention(channels, 16), SpatialAttention()
        for tensor in (*self.channel.shared[-1].parameters(), *self.spatial.parameters()):
            nn.init.zeros_(tensor)

    def forward(self, x: Tensor) -> Tensor:
        """Apply channel attention, then spatial attention."""
        attended: Tensor = self.spatial(self.channel(x))
        return 4 * attended  # Each of the two weights starts at sigmoid(0), which is one half.
