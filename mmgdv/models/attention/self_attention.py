"""Self-attention over all positions of a feature map, as in YOLOv10's PSA (Wang et al., 2024)."""

from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.conv import ConvBN


class SelfAttention(nn.Module):
    """Multi-head attention and a feed-forward layer, each with a residual connection.

    Queries and keys have half as many channels as values.
    """

    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, num_heads: int, ffn_ratio: float = 2.0) -> None:
        super().__init__()
        value_dim = in_channels // num_heads
        self.num_heads, self.widths = num_heads, (value_dim // 2, value_dim // 2, value_dim)
        self.qkv = ConvBN(in_channels, num_heads * sum(self.widths), act=nn.Identity)
        self.position = ConvBN(in_channels, in_channels, 3, groups=in_channels, act=nn.Identity)
        self.project = ConvBN(in_channels, in_channels, act=nn.Identity)
        hidden_channels = round(in_channels * ffn_ratio)
        self.ffn = nn.Sequential(
            ConvBN(in_channels, hidden_channels),
            ConvBN(hidden_channels, in_channels, act=nn.Identity),
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.qkv(x).flatten(2).unflatten(1, (self.num_heads, -1)).mT  # (N, heads, HW, C)
        query, key, value = tokens.split(self.widths, 3)
        attended = F.scaled_dot_product_attention(query, key, value).mT.reshape(x.shape)
        x = x + self.project(attended + self.position(value.mT.reshape(x.shape)))
        return x + self.ffn(x)
