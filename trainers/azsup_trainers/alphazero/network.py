"""The policy and value network."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from azsup_trainers.alphazero.games.dots_and_boxes import features
from azsup_trainers.alphazero.games.dots_and_boxes.graph_body import GraphBody
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, make_board
from azsup_trainers.alphazero.settings import Body
from azsup_trainers.common.state_files import host_copy

Weights = dict[str, Tensor]
_OVERALL = features.KINDS + 1  # What is said of the whole position: a logit a kind, and the value.


@dataclass(frozen=True)
class Shape:
    rows: int
    cols: int
    network: Body
    filters: int
    blocks: int

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Shape":
        return cls(*(settings[field.name] for field in fields(cls)))

    def board(self) -> Board:
        return make_board(self.rows, self.cols)


class _Convolution(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        )

    def fold(self) -> None:
        convolution, norm = self
        assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
        self[0], self[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()


class _Convolutional(nn.Module):
    """A cell for each dot, holding the edge to its right, the edge below and the box between."""

    places: Tensor
    cells: Tensor

    def __init__(self, board: Board, width: int, blocks: int) -> None:
        super().__init__()
        places, cells = _grid(board)
        self.grid = places.shape
        self.register_buffer("places", places.flatten(), persistent=False)
        self.register_buffer("cells", cells, persistent=False)
        self.stem = _Convolution(places.shape[-1], width)
        self.overview = nn.Linear(features.SUMMARY, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                _Convolution(width, width), nn.ReLU(inplace=True), _Convolution(width, width)
            )
            for _ in range(blocks)
        )
        self.edge_head = nn.Linear(width, 2)
        self.neck, self.head = nn.Linear(2 * width, 2 * width), nn.Linear(2 * width, _OVERALL)

    def forward(self, rows: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        overview = self.overview(summary)
        planes = rows.index_select(1, self.places).to(summary.dtype)
        planes = planes.view(-1, *self.grid).permute(0, 3, 1, 2)
        x = (self.stem(planes) + overview[:, :, None, None]).relu_()
        for block in self.blocks:
            x = (x + block(x)).relu_()
        x = x.permute(0, 2, 3, 1).flatten(1, 2)  # [batch, cell, width]
        logits = self.edge_head(x).flatten(1).index_select(1, self.cells)
        return logits, self.head(self.neck(torch.cat([x.mean(1), overview.relu()], 1)).relu_())


def _grid(board: Board) -> tuple[Tensor, Tensor]:
    """[row, column, plane]: a place in the inputs. And [edge]: a place among the cells' logits."""
    rows, cols, edges = board.rows, board.cols, board.edges
    across = torch.arange((rows + 1) * cols).view(rows + 1, cols, 1)
    down = across.numel() + torch.arange(rows * (cols + 1)).view(rows, cols + 1, 1)
    boxes = features.EDGE_PSLOTS * edges + torch.arange(board.boxes).view(rows, cols, 1)
    each, both = features.EDGE_PSLOTS, 2 * features.EDGE_PSLOTS
    always_zero = features.plane_width(board) + features.UNUSED
    places = torch.full((rows + 1, cols + 1, both + features.BOX_PSLOTS), always_zero)
    places[:, :-1, :each] = across + edges * torch.arange(each)
    places[:-1, :, each:both] = down + edges * torch.arange(each)
    places[:-1, :-1, both:] = boxes + board.boxes * torch.arange(features.BOX_PSLOTS)
    cells = 2 * torch.arange((rows + 1) * (cols + 1)).view(rows + 1, cols + 1)
    return places, torch.cat([cells[:, :-1].flatten(), cells[:-1].flatten() + 1])


class Network(nn.Module):
    scales: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        board = shape.board()
        self.planes = features.plane_width(board)
        body = GraphBody if shape.network == "graph" else _Convolutional
        self.body: GraphBody | _Convolutional = body(board, shape.filters, shape.blocks)
        self.register_buffer(
            "scales", torch.from_numpy(features.summary_scales(board)), persistent=False
        )
        with torch.no_grad():  # It starts with next to no opinion.
            for parameter in (*self.body.edge_head.parameters(), *self.body.head.parameters()):
                parameter.mul_(0.1)

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """From rows of `features`: [batch, edge] logits, legal or not, and [batch] net boxes."""
        summary, kinds = rows[:, self.planes :].tensor_split([features.SUMMARY], 1)
        logits, overall = self.body(rows, summary * self.scales)
        by_kind = overall.gather(1, kinds.long()).unflatten(1, (features.KINDS_PER_EDGE, -1))
        share = overall[:, -1].float()
        return (logits + by_kind.sum(1)).float(), share * summary[:, features.BOXES_LEFT]

    def weights(self) -> Weights:
        """A copy on the CPU."""
        return {name: host_copy(value) for name, value in self.state_dict().items()}

    def for_inference(self) -> "Network":
        """A copy with each BatchNorm folded into its convolution."""
        network = copy.deepcopy(self).eval()
        for module in list(network.modules()):
            if isinstance(module, _Convolution):
                module.fold()
        return network.requires_grad_(False)


def place(network: Network, device: torch.device, dtype: torch.dtype = torch.float32) -> Network:
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
