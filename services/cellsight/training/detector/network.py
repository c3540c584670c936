"""Faster R-CNN from torchvision's parts, in a form that exports with a free batch size."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FasterRCNN, FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign, box_iou, roi_align

from cellsight.models.detector.bundle import CELL, CLUMPED_CELL
from cellsight.training.detector.losses import Cells, anchor_loss, head_loss

# The boxes of two equal cells that just touch overlap by about this much.
_CLUMP_IOU = 0.05


@dataclass(frozen=True)
class Sampling:
    """How many proposals an image gets in training, and how many anchors and proposals are scored."""

    proposals: int
    anchors: int
    rois: int

    def settings(self) -> dict[str, float]:
        """The same in torchvision's words."""
        return {
            "rpn_pre_nms_top_n_train": 8 * self.proposals,
            "rpn_post_nms_top_n_train": self.proposals,
            "rpn_batch_size_per_image": self.anchors,
            "box_batch_size_per_image": self.rois,
            "box_positive_fraction": 0.5,
        }


@dataclass(frozen=True)
class Architecture:
    classes: tuple[str, ...]
    channels: int
    stride: int
    aspect_ratios: tuple[float, ...]
    # An anchor that overlaps a cell by this much is trained to propose it.
    anchor_iou: float
    roi_size: int
    head_width: int
    proposals: int
    # Without it, every anchor and every proposal is scored.
    sampling: Sampling | None = None


ARCHITECTURES = {
    "compact": Architecture(
        classes=(CELL, CLUMPED_CELL),
        channels=32,
        stride=4,
        aspect_ratios=(1.0,),
        anchor_iou=0.55,
        roi_size=5,
        head_width=96,
        proposals=16,
    ),
    "paper": Architecture(
        classes=(CELL,),
        channels=1024,
        stride=16,
        aspect_ratios=(0.5, 1.0, 2.0),
        anchor_iou=0.7,
        roi_size=14,
        head_width=2048,
        proposals=150,
        sampling=Sampling(proposals=300, anchors=256, rois=128),
    ),
}


def standardise(crops: Tensor) -> Tensor:
    """Crops (n, height, width) to zero mean and about unit spread each, so exposure doesn't count."""
    centred = crops.float() - crops.float().mean(dim=(1, 2), keepdim=True)
    # The floor keeps the noise of a blank crop from being stretched into texture.
    return centred / (centred.square().mean(dim=(1, 2), keepdim=True).sqrt() + 2.0)


def _compact_backbone() -> nn.Sequential:
    layers: list[nn.Module] = []
    for n_in, n_out, stride, dilation in (
        (1, 16, 2, 1),
        (16, 16, 1, 1),
        (16, 32, 2, 1),
        (32, 32, 1, 1),
        (32, 32, 1, 2),
    ):
        convolution = nn.Conv2d(n_in, n_out, 3, stride, dilation, dilation, bias=False)
        layers += [convolution, nn.BatchNorm2d(n_out), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _resnet_parts(*, pretrained: bool) -> tuple[nn.Sequential, nn.Sequential]:
    """ResNet-50 up to stride 16 as the backbone, and its last stage as the head."""
    import timm

    net = timm.create_model("resnet50.a1_in1k", pretrained=pretrained, in_chans=1)
    timm.utils.freeze(net, include_bn_running_stats=True)  # type: ignore[attr-defined]
    net.requires_grad_(True)
    parts = dict(net.named_children())
    trunk = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")
    head = nn.Sequential(parts["layer4"], nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(*(parts[name] for name in trunk)), head


def _decode(reference: Tensor, deltas: Tensor) -> Tensor:
    size = reference[..., 2:] - reference[..., :2]
    centre = reference[..., :2] + size * (0.5 + deltas[..., :2])
    half = 0.5 * size * deltas[..., 2:].clamp(max=4.0).exp()
    return torch.cat([centre - half, centre + half], dim=-1)


class CellDetector(nn.Module):
    """A Faster R-CNN that predicts a fixed number of boxes for each crop."""

    def __init__(
        self,
        preset: str,
        anchors: list[int],
        *,
        classes: Sequence[str] = (),
        pretrained: bool = False,
    ) -> None:
        """``classes`` are the preset's own, unless stored weights have others."""
        super().__init__()
        shape = self.shape = ARCHITECTURES[preset]
        self.classes = list(classes or shape.classes)
        head: nn.Module
        if preset == "paper":
            backbone, head = _resnet_parts(pretrained=pretrained)
        else:
            backbone = _compact_backbone()
            head = TwoMLPHead(shape.channels * shape.roi_size**2, shape.head_width)
        backbone.out_channels = shape.channels  # type: ignore[assignment]
        self.rcnn = FasterRCNN(
            backbone,
            rpn_anchor_generator=AnchorGenerator((tuple(anchors),), (shape.aspect_ratios,)),
            rpn_fg_iou_thresh=shape.anchor_iou,
            box_roi_pool=MultiScaleRoIAlign(["0"], shape.roi_size, 1),
            box_head=head,
            box_predictor=FastRCNNPredictor(shape.head_width, 1 + len(self.classes)),
            **(shape.sampling.settings() if shape.sampling else {}),
        )
        if not shape.sampling:
            # Nearly every anchor is background, and the first steps needn't be spent on learning so.
            nn.init.constant_(self.rcnn.rpn.head.cls_logits.bias, -5.0)

    def _labels(self, boxes: Tensor) -> Tensor:
        """Each box's class, from 1. The boxes themselves say which cells lie in a clump."""
        labels = boxes.new_ones(len(boxes), dtype=torch.int64)
        if CLUMPED_CELL in self.classes:
            # Each box also overlaps itself.
            clumped = (box_iou(boxes, boxes) > _CLUMP_IOU).sum(dim=1) > 1
            labels[clumped] = 1 + self.classes.index(CLUMPED_CELL)
        return labels

    def loss(
        self, standardised: Tensor, boxes: list[Tensor], *, in_windows: bool = False
    ) -> Tensor:
        """The sum of the proposal network's and the head's class and box losses.

        ``standardised`` is (n, height, width), and ``boxes`` holds (cells, 4) for each image.
        """
        images = standardised[:, None].contiguous(memory_format=torch.channels_last)
        features = self.rcnn.backbone(images)
        labels = [self._labels(own) for own in boxes]
        if self.shape.sampling:
            return self._sampled_loss(images, features, boxes, labels)
        cells = Cells.of(boxes, labels)
        logits, deltas = self._score_anchors(features)
        every_anchor = torch.arange(deltas.shape[1], device=deltas.device)
        anchors = self._anchors(every_anchor, width=logits.shape[3])
        by_anchor = logits.permute(0, 2, 3, 1).flatten(1)
        proposing = anchor_loss(by_anchor, deltas, anchors, cells, self.shape.anchor_iou)
        # A window holds few objects, and trains faster with fewer proposals.
        n_proposals = self.shape.proposals // 2 if in_windows else self.shape.proposals
        proposals = self._propose(logits.detach(), deltas.detach(), n_proposals)
        proposals = proposals.clamp(0, images.shape[-1])
        return proposing + head_loss(*self._judge(features, proposals), proposals, cells)

    def _sampled_loss(
        self, images: Tensor, features: Tensor, boxes: list[Tensor], labels: list[Tensor]
    ) -> Tensor:
        """The published loss, on a balanced sample of the anchors and of the proposals."""
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        targets = [{"boxes": b, "labels": own} for b, own in zip(boxes, labels, strict=True)]
        maps = {"0": features}
        proposals, proposal_losses = self.rcnn.rpn(ImageList(images, sizes), maps, targets)
        _, head_losses = self.rcnn.roi_heads(maps, proposals, sizes, targets)
        return torch.stack([*proposal_losses.values(), *head_losses.values()]).sum()

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes (n, k, 4) and scores (n, k, classes) for uint8 crops, before the last suppression."""
        features = self.rcnn.backbone(standardise(crops)[:, None])
        proposals = self._propose(*self._score_anchors(features), self.shape.proposals)
        proposals = proposals.clamp(0, crops.shape[-1])
        logits, deltas = self._judge(features, proposals)
        return _decode(proposals, deltas), logits.softmax(-1)[..., 1:]

    def _score_anchors(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, shapes, height, width), and corrections (n, anchors, 4) position by position."""
        (logits,), (deltas,) = self.rcnn.rpn.head([features])
        return logits, deltas.permute(0, 2, 3, 1).reshape(logits.shape[0], -1, 4)

    def _anchors(self, numbers: Tensor, width: int) -> Tensor:
        """The boxes (..., 4) of the anchors with these numbers, on features of this width."""
        shapes = self.rcnn.rpn.anchor_generator.cell_anchors[0].to(numbers.device)
        position = numbers // len(shapes)
        corner = torch.stack([position % width, position // width] * 2, -1) * self.shape.stride
        anchors: Tensor = shapes[numbers % len(shapes)] + corner
        return anchors

    def _propose(self, logits: Tensor, deltas: Tensor, k: int) -> Tensor:
        """The best anchor of each of the best positions, as boxes (n, k, 4).

        torchvision suppresses proposals image by image. Preferring local peaks does the same job in
        one batched operation: a bright cell's neighbouring positions can't crowd out a dim cell.
        """
        _, n_shapes, _, width = logits.shape
        best, shape = logits.max(dim=1, keepdim=True)
        is_peak = best >= nn.functional.max_pool2d(best, 3, 1, 1)
        position = (best + 4.0 * is_peak).flatten(1).topk(k).indices
        chosen = position * n_shapes + shape.flatten(1).gather(1, position)
        own_deltas = deltas.gather(1, chosen[..., None].expand(-1, -1, 4))
        return _decode(self._anchors(chosen, width), own_deltas)

    def _judge(self, features: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """Each proposal's logits (n, k, 1 + classes), the background's first, and correction (n, k, 4)."""
        n, k = proposals.shape[:2]
        crop_index = torch.arange(n, device=features.device).float()[:, None, None].expand(n, k, 1)
        rois = torch.cat([crop_index, proposals], dim=-1).reshape(-1, 5)
        pooled = roi_align(features, rois, self.shape.roi_size, 1 / self.shape.stride, 1)
        heads = self.rcnn.roi_heads
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
        # Each class corrects the box as far as it is likely.
        shares = logits[:, 1:].detach().softmax(-1).reshape(n, k, len(self.classes), 1)
        deltas = (deltas[:, 4:].reshape(n, k, len(self.classes), 4) * shares).sum(dim=2)
        return logits.reshape(n, k, -1), deltas / deltas.new_tensor(heads.box_coder.weights)
