"""The multi-channel adaptive graph convolution (equations 3 to 10)."""

import torch
from torch import Tensor, nn


def build_dependency_graphs(distances: Tensor, count: int, indirect: bool) -> Tensor:
    """Equations 3 and 4: edge weights 1/d for distances d up to 1, 2, ..., and unlimited last.

    distances: (batch, subwords, subwords). Returns (batch, count, subwords, subwords).
    """
    limits = [*range(1, count), torch.inf] if indirect else [1] * count
    within_limit = torch.stack([distances <= limit for limit in limits], 1)
    return within_limit / distances.clamp(min=1)[:, None]


class GraphChannel(nn.Module):
    """A graph convolution whose adjacency is multi-head attention, with one head per graph."""

    def __init__(self, width: int, num_graphs: int):
        super().__init__()
        self.query = nn.Linear(width, width // num_graphs * num_graphs)
        self.key = nn.Linear(width, width // num_graphs * num_graphs)
        self.convolution = nn.Linear(width, width)
        self.num_graphs = num_graphs
        with torch.no_grad():  # a full-scale random convolution would corrupt the encoder's states
            self.convolution.weight.div_(10)
            self.convolution.bias.zero_()

    def forward(self, queries: Tensor, keys: Tensor, log_graphs: Tensor) -> Tensor:
        """queries, keys: (batch, subwords, width). log_graphs: (batch, graphs, subwords, subwords).
        Returns (batch, subwords, width).

        Adding log M before the softmax is equation 8's P ⊙ M with each row scaled to sum to 1.
        Unscaled, a first-order row of a long review would sum to nearly 0.
        """
        query = self.query(queries).unflatten(2, (self.num_graphs, -1)).transpose(1, 2)
        key = self.key(keys).unflatten(2, (self.num_graphs, -1)).transpose(1, 2)
        scores = (query / query.shape[-1] ** 0.5) @ key.transpose(2, 3)
        adjacency = (scores + log_graphs).softmax(-1).mean(1)
        return torch.relu(self.convolution(adjacency @ keys))


class ChannelFusion(nn.Module):
    """The mean of the text-to-text, text-to-image and image-to-text channels that are active."""

    def __init__(self, width: int, num_graphs: int, *, text_to_text: bool, use_photos: bool):
        super().__init__()
        self.text_to_text = GraphChannel(width, num_graphs) if text_to_text else None
        if use_photos:
            self.text_to_image = GraphChannel(width, num_graphs)
            self.image_to_text = GraphChannel(width, num_graphs)

    def forward(
        self, text: Tensor, image: Tensor | None, photo_rows: Tensor, graphs: Tensor
    ) -> Tensor:
        """text: (batch, subwords, width). image: (rows with photos, subwords, width).
        photo_rows: (rows with photos), indices into the batch.
        graphs: (batch, graphs, subwords, subwords).

        Returns (batch, subwords, width).
        """
        log_graphs = graphs.log()
        total = torch.zeros_like(text)
        text_channels = int(self.text_to_text is not None)
        num_channels = text.new_full(text.shape[:1], text_channels)
        if self.text_to_text:
            total = total + self.text_to_text(text, text, log_graphs)
        if image is not None:
            paired_text, log_graphs = text[photo_rows], log_graphs[photo_rows]
            cross_modal = self.text_to_image(paired_text, image, log_graphs) + self.image_to_text(
                image, paired_text, log_graphs
            )
            total = total.index_add(0, photo_rows, cross_modal.to(total.dtype))
            num_channels.index_fill_(0, photo_rows, text_channels + 2)
        return total / num_channels.clamp(min=1)[:, None, None]
