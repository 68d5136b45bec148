"""What the pixels themselves say: each cell's basic colours, and the whole picture's tone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gatecap_trainer.captioner.lexicon import BASIC_COLOURS

# Typical shades of each basic colour.
_SHADES = {
    "black": ["101010", "282828", "1c1c28"],
    "white": ["ffffff", "e0e0e0", "ece6d8"],
    "gray": ["505050", "808080", "b0b0b0", "707888"],
    "brown": ["4a3018", "7a5030", "a87848", "c8a878", "887050"],
    "red": ["d02020", "901820", "e04838", "601418"],
    "orange": ["f08020", "d06018", "f0a040"],
    "yellow": ["f0d820", "d0b030", "f0e880"],
    "green": ["30a030", "305020", "688838", "98c060", "208060"],
    "blue": ["2040c0", "182858", "5080c0", "98c0e8", "20a0c0"],
    "purple": ["7030a0", "482858", "a080c8"],
    "pink": ["f090b8", "e03890", "f0c0c8"],
}
_PATCH = 4  # pixels are averaged over squares this wide
_BLEND = 0.004  # the squared distance over which one shade gives way to the next
_FLAT = 0.001  # only drawn pictures and blank backgrounds are as even as this
TONES = ("chroma", "brightness", "sharpness", "flatness")


class PixelReader(nn.Module):
    shades: Tensor
    owners: Tensor

    def __init__(self) -> None:
        super().__init__()
        shades = [(at, x) for at, name in enumerate(BASIC_COLOURS) for x in _SHADES[name]]
        values = torch.tensor([list(bytes.fromhex(x)) for _, x in shades]) / 255
        self.register_buffer("shades", _opponent(values))
        self.register_buffer("owners", F.one_hot(torch.tensor([at for at, _ in shades])).float())

    def forward(self, pixels: Tensor, cells: int) -> tuple[Tensor, Tensor]:
        """(batch, cells * cells, colours) of shares, and (batch, tones), each from 0 to 1."""
        small = F.avg_pool2d(pixels.permute(0, 3, 1, 2).float() / 255, _PATCH)
        points = _opponent(small.permute(0, 2, 3, 1))
        nearness = 2 * points @ self.shades.T - self.shades.square().sum(dim=1)
        colours = (nearness / _BLEND).softmax(dim=3) @ self.owners
        shares = F.avg_pool2d(colours.permute(0, 3, 1, 2), small.shape[2] // cells)
        light = small.mean(dim=1)
        bends = light[:, 2:, 1:-1] + light[:, :-2, 1:-1] + light[:, 1:-1, 2:] + light[:, 1:-1, :-2]
        tones = [
            small.amax(dim=1) - small.amin(dim=1),
            small.amax(dim=1),
            (bends / 4 - light[:, 1:-1, 1:-1]).abs(),
        ]
        # The mean of the highest hundredth: one coloured or sharp thing is enough, but no speck.
        highest = [x.flatten(1).topk(light[0].numel() // 100 + 1).values.mean(dim=1) for x in tones]
        highest.append((tones[2] < _FLAT).float().mean(dim=(1, 2)))
        return shares[:, :, :cells, :cells].flatten(2).transpose(1, 2), torch.stack(highest, dim=1)


def _opponent(rgb: Tensor) -> Tensor:
    """Lightness, red against green and yellow against blue. Hue counts for more than light."""
    return rgb @ torch.tensor([[0.25, 1.0, 0.4], [0.25, -1.0, 0.4], [0.25, 0.0, -0.8]])
