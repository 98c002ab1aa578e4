"""The aggregation blocks of YOLOv9 (Wang, Yeh and Liao, 2024).

Attribute names follow the official checkpoints.
"""

from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor, nn

from mmgdv.errors import ConfigError
from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.conv import ConvBN, RepConvN
from mmgdv.models.layers.dbb import DiverseBranchBlock
from mmgdv.models.layers.pool import compute_sliding_mean, concat_max_pools

SITES = ("rep", "bottleneck", "transition")
LAYERS = (4, 6, 8, 12, 15, 18, 21, 25, 28)


@dataclass(frozen=True)
class DBBPlacement:
    """The 3x3 convolutions to replace with Diverse Branch Blocks.

    Attributes:
        sites: ``rep`` is each bottleneck's RepConvN, ``bottleneck`` its second convolution, and
            ``transition`` the one after each RepNCSP.
        layers: RepNCSPELAN4 blocks, by their index in the official model.
    """

    sites: Collection[str] = ("rep",)
    layers: Collection[int] = LAYERS

    def __post_init__(self) -> None:
        if not set(self.sites) <= set(SITES):
            raise ConfigError(f"`dbb.sites` must be a subset of {SITES}; got {self.sites!r}.")
        if not set(self.layers) <= set(LAYERS):
            raise ConfigError(f"`dbb.layers` must be a subset of {LAYERS}; got {self.layers!r}.")

    @classmethod
    def get_sites(cls, options: dict[str, Collection[str | int]] | None, layer: int) -> set[str]:
        """Return the sites that a config's ``dbb`` options select in ``layer``."""
        if options is None:
            return set()
        placement = cls(**options)  # type: ignore[arg-type]
        return set(placement.sites) if layer in placement.layers else set()


def _build_conv3x3(channels: int, use_dbb: bool) -> nn.Module:
    return (DiverseBranchBlock if use_dbb else ConvBN)(channels, channels, 3)


class RepNBottleneck(nn.Module):
    supports_dynamic_input_size = True

    def __init__(self, channels: int, dbb_sites: Collection[str]) -> None:
        super().__init__()
        self.cv1 = (DiverseBranchBlock if "rep" in dbb_sites else RepConvN)(channels, channels)
        self.cv2 = _build_conv3x3(channels, "bottleneck" in dbb_sites)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.cv2(self.cv1(x))


class CSP(nn.Module):
    """Cross-stage partial block: fuse ``units``, of ``out_channels / 2``, with a bypass."""

    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, out_channels: int, *units: nn.Module) -> None:
        super().__init__()
        half = out_channels // 2
        self.cv1 = ConvBN(in_channels, half)
        self.cv2 = ConvBN(in_channels, half)
        self.cv3 = ConvBN(2 * half, out_channels)
        self.m = nn.Sequential(*units)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(concat_channels(self.m(self.cv1(x)), self.cv2(x)))


class ELAN(nn.Module):
    """Split the channels in two, pass one half through two stages, and fuse the four results."""

    supports_dynamic_input_size = True

    def __init__(
        self, in_channels: int, out_channels: int, first: nn.Module, second: nn.Module
    ) -> None:
        super().__init__()
        self.cv1 = ConvBN(in_channels, out_channels)
        self.cv2, self.cv3 = first, second
        self.cv4 = ConvBN(2 * out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        bypass, main = self.cv1(x).chunk(2, 1)
        first = self.cv2(main)
        return self.cv4(concat_channels(bypass, main, first, self.cv3(first)))


class ELAN1(ELAN):
    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        half = out_channels // 2
        super().__init__(in_channels, out_channels, ConvBN(half, half, 3), ConvBN(half, half, 3))


class RepNCSPELAN4(ELAN):
    supports_dynamic_input_size = True

    def __init__(
        self, in_channels: int, out_channels: int, depth: int, dbb_sites: Collection[str] = ()
    ) -> None:
        half = out_channels // 2

        def build_stage() -> nn.Module:
            units = (RepNBottleneck(half // 2, dbb_sites) for _ in range(depth))
            return nn.Sequential(
                CSP(half, half, *units), _build_conv3x3(half, "transition" in dbb_sites)
            )

        super().__init__(in_channels, out_channels, build_stage(), build_stage())


class AConv(nn.Module):
    """Downsample by a 2x2 average pool at stride 1, then a 3x3 convolution at stride 2."""

    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.cv1 = ConvBN(in_channels, out_channels, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv1(compute_sliding_mean(x, 2))


class SPPELAN(nn.Module):
    """Fuse a feature map with its max pools of three increasing window sizes."""

    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.cv1 = ConvBN(in_channels, out_channels // 2)
        self.cv5 = ConvBN(2 * out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv5(concat_max_pools(self.cv1(x)))
