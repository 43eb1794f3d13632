"""The default student, a truncated ResNet-18 with centre heatmaps, and its loss."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT, UNKNOWN, BoxLabels, TrainingLabels
from orveil.models.students import predict
from orveil.models.students.base import Student
from orveil.models.students.predict import BODY_STRIDE, HEAD_STRIDE, MAX_LOG_SCALE, StudentOutput
from orveil.models.torch_ops import cell_centres, generalized_iou, to_input, to_numpy

_BODY_SIGMA, _HEAD_SIGMA = 0.09, 0.16  # of a box's sides
_MAX_POINT_ERROR = 0.15  # of a head: a face point's score is the probability of being this close
_WEIGHTS_FILE = "model.safetensors"


def _split_maps(maps: Tensor, stride: int, prior: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each cell's logit, its box and its remaining channels."""
    centres = cell_centres(maps.shape[1], maps.shape[2], stride, maps.device)
    sides = maps[..., 1:5].clamp(-MAX_LOG_SCALE, MAX_LOG_SCALE).exp() * prior
    box = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=-1)
    return maps[..., 0] - predict.BACKGROUND_BIAS, box, maps[..., 5:]


def _encode_points(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (points - boxes.centres(box)) / boxes.sizes(box).clip(1)


def centre_loss(body_maps: Tensor, head_maps: Tensor, labels: list[TrainingLabels]) -> Tensor:
    """Returns a CenterNet-style loss on bodies, heads, head centres and face points."""
    bodies, heads = [one.bodies for one in labels], [one.heads for one in labels]
    body_loss, pred, owners, weight = _detection_loss(
        body_maps, bodies, BODY_STRIDE, predict.BODY_PRIOR_PX, _BODY_SIGMA
    )
    centre = np.concatenate([one.points[:, [skeleton.HEAD_CENTRE]] for one in labels])
    error, state = _point_errors(pred[:, None], centre, bodies, owners)
    body_loss += 2 * (weight @ (error * (state == PRESENT))).sum()

    head_loss, pred, owners, weight = _detection_loss(
        head_maps, heads, HEAD_STRIDE, predict.HEAD_PRIOR_PX, _HEAD_SIGMA
    )
    pred = pred.view(-1, 3, 3)
    faces = np.concatenate([one.faces() for one in labels])
    error, state = _point_errors(pred[..., :2], faces, heads, owners)
    present = state == PRESENT
    close = (present & (error < _MAX_POINT_ERROR)).float()
    bce = functional.binary_cross_entropy_with_logits(pred[..., 2], close, reduction="none")
    face_loss = weight @ (error * present + 0.3 * bce * (close + (state != UNKNOWN) + 0.1))
    return body_loss + 1.5 * head_loss + face_loss.mean()


def _point_errors(
    pred: Tensor, points: np.ndarray, labels: list[BoxLabels], owners: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Returns, for each positive cell and point, its error in box sizes and its label's state."""
    box = np.concatenate([one.sure for one in labels])[owners, None]
    target = torch.tensor(_encode_points(box, points[owners, :, :2])).to(pred)
    return (pred - target).norm(dim=-1), torch.tensor(points[owners, :, 2]).to(pred)


def _detection_loss(
    maps: Tensor, labels: list[BoxLabels], stride: int, prior: int, sigma: float
) -> tuple[Tensor, Tensor, np.ndarray, Tensor]:
    """Returns the peak and box loss, and the positive cells' other channels, owners and weights."""
    logits, box, rest = _split_maps(maps, stride, prior)
    cells = cell_centres(maps.shape[1], maps.shape[2], stride, torch.device("cpu")).numpy()
    targets = (_heatmap_targets(one, cells, stride, sigma) for one in labels)
    heat, owner, known = map(np.stack, zip(*targets, strict=True))
    sure = np.concatenate([one.sure for one in labels])
    owner += np.cumsum([0, *(len(one.sure) for one in labels[:-1])])[:, None, None]
    count, voters = max(len(sure), 1), heat > 0.15
    owners = owner[voters]
    weight = torch.tensor(heat[voters] / np.bincount(owners, heat[voters])[owners] / count).to(maps)

    prob, is_peak = logits.sigmoid(), torch.tensor(heat == 1).to(maps)
    missed = is_peak * (1 - prob) ** 2 * functional.softplus(-logits)
    false = torch.tensor((1 - heat) ** 4 * known).to(maps) * prob**2 * functional.softplus(logits)
    box_loss = 1 - generalized_iou(box[torch.tensor(voters)], torch.tensor(sure[owners]).to(maps))
    loss = (missed + false).sum() / count + 3 * weight @ box_loss
    return loss, rest[torch.tensor(voters)], owners, weight


def _heatmap_targets(
    labels: BoxLabels, cells: np.ndarray, stride: int, sigma: float
) -> tuple[np.ndarray, ...]:
    """Returns for each cell its target heat, its owner, and whether a peak there is penalized."""
    known = ~boxes.contains(boxes.scale(labels.unknown, 0.7), cells[:, :, None]).any(axis=-1)
    widths = (sigma * boxes.sizes(labels.sure)).clip(0.55 * stride)
    nearness = -(((cells[:, :, None] - boxes.centres(labels.sure)) / widths) ** 2).sum(axis=-1) / 2
    heats = np.dstack([np.exp(nearness - nearness.max(axis=(0, 1))), np.zeros(known.shape)])
    heat = heats.max(axis=-1)
    return heat, heats.argmax(axis=-1), known | (heat > 0.15)


class _BasicBlock(nn.Module):
    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        stride = c_out // c_in
        self.conv1 = nn.Conv2d(c_in, c_out, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(c_out, c_out, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(c_out), nn.BatchNorm2d(c_out)
        self.downsample = _conv_block(c_in, c_out, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, grid: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(grid)).relu_()))
        return (change + self.downsample(grid)).relu_()


def _conv_block(
    c_in: int, c_out: int, size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(c_in, c_out, size, stride, size // 2 * dilation, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(c_out), nn.ReLU(inplace=True))


def _upsample(grid: Tensor) -> Tensor:
    return functional.interpolate(grid, scale_factor=2.0)


class ResNetStudent(Student):
    """The default student. Its trunk's weights have the names that timm gives them."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_BasicBlock(c_in, c_out), _BasicBlock(c_out, c_out))
            for c_in, c_out in ((64, 64), (64, 128), (128, 256))
        )
        self.near, self.far = _conv_block(256, 96), _conv_block(96, 96, dilation=3)
        self.from2, self.middle = _conv_block(128, 96, 1), _conv_block(96, 96)
        self.from1, self.narrow = _conv_block(64, 48, 1), _conv_block(96, 48, 1)
        self.bodies = nn.Sequential(_conv_block(96, 96), nn.Conv2d(96, predict.BODY_CHANNELS, 1))
        self.heads = nn.Sequential(_conv_block(48, 48), nn.Conv2d(48, predict.HEAD_CHANNELS, 1))

    @classmethod
    def load(cls, folder: Path, device: torch.device, whole: bool = True) -> "ResNetStudent":
        """Loads a trained student or, if not `whole`, only the trunk from a classifier."""
        student, weights = cls(), load_file(folder / _WEIGHTS_FILE)
        if not whole:
            state = student.state_dict()
            trunk = [name for name in state if name.startswith(("conv1", "bn1", "layer"))]
            weights = state | {name: weights[name] for name in trunk}
        student.load_state_dict(weights)
        return student.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        save_file({k: v.contiguous() for k, v in self.state_dict().items()}, folder / _WEIGHTS_FILE)

    def freeze_early_layers(self) -> None:
        nn.ModuleList([self.conv1, self.bn1, self.layer1]).requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the body maps and the head maps, with the channels last."""
        first = self.layer1(functional.max_pool2d(self.bn1(self.conv1(pixels)).relu_(), 3, 2, 1))
        second = self.layer2(first)
        near = self.near(self.layer3(second))
        middle = self.middle(self.from2(second) + _upsample(near + self.far(near)))
        fine = self.from1(first) + _upsample(self.narrow(middle))
        bodies, heads = self.bodies(middle), self.heads(fine)
        return bodies.permute(0, 2, 3, 1).float(), heads.permute(0, 2, 3, 1).float()

    @torch.inference_mode()
    def predict(self, rgb: np.ndarray) -> StudentOutput:
        return predict.decode_maps(*map(to_numpy, self(to_input(rgb[None], self.device))))

    def loss(self, images: np.ndarray, labels: list[TrainingLabels]) -> Tensor:
        bodies, heads = self(to_input(images, self.device))
        return centre_loss(bodies, heads, labels)
