"""What structured-light, time-of-flight and stereo sensors do to a perfect depth image.

Sizes are drawn in metres at the hand's distance and turned into pixels by each image's `pitch`,
the metres that one pixel covers there. So one model serves crops and whole frames of any size.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from topohand.arrays import Bool, Float
from topohand.synth.dice import Dice

_NOTHING = 50.0
"""The depth that stands for "no surface" until the end: finite, so differences stay finite."""
_STEP = 0.025
"""Metres between neighbouring pixels that count as an edge."""


class _Capture:
    """A batch of images on its way through a sensor."""

    def __init__(self, rng: Dice, depth: Tensor, pitch: Tensor, distance: Tensor) -> None:
        self.rng, self.depth = rng, depth.clamp(max=_NOTHING)
        self.pitch, self.distance = pitch[:, None, None], distance[:, None, None]
        self.lost = torch.zeros_like(depth, dtype=torch.bool)
        self._typical_pitch = float(pitch.median())
        self._grain = self._field(0.003)
        self._patches = self._field(0.012)
        self._swell = self._field(0.04)

    def draw(self, low: float, high: float, chance: float = 1.0) -> Tensor:
        """One value for each image, or 0 for those that the effect spares."""
        shape = self.pitch.shape
        return self.rng.uniform(low, high, *shape) * self.rng.chance(chance, *shape)

    def grow_edges(self, width: Tensor, window: float = 0.003) -> None:
        """Raggedly fatten near objects by `width` metres, up to `window`, or thin them."""
        reach = self._pixels(window)
        nearest, farthest = _nearest(self.depth, reach), _farthest(self.depth, reach)
        share = width / (self.pitch * reach) * (1 + 0.4 * self._patches)
        resistance = 0.55 + self.draw(0.05, 0.3) * self._grain
        moves = (farthest - nearest > _STEP) & (share.abs() > resistance)
        self.depth = torch.where(moves, torch.where(share > 0, nearest, farthest), self.depth)

    def close_gaps(self, amount: Tensor) -> None:
        """Bridge gaps narrower than a matching window, as between fingers; 0 to 1 for all."""
        reach = self._pixels(0.009)
        closed = _farthest(_nearest(self.depth, reach), reach)
        bridged = self._swell.flip(1) < 4 * amount - 2
        self.depth = torch.where(bridged & (self.pitch * reach < 0.016), closed, self.depth)

    def flatten_relief(self, share: Tensor) -> None:
        """Press low, narrow objects, such as fingers on a table, a `share` of the way flat."""
        reach = self._pixels(0.012)
        relief = _nearest(_farthest(self.depth, reach), reach) - self.depth
        self.depth = self.depth + relief * (relief < 0.03) * (share * (1 + 0.3 * self._swell))

    def smear(self, spread: Tensor, across: Tensor) -> None:
        """Blur by `spread` metres, but not over steps deeper than `across`."""
        variance, stride = (spread / self.pitch) ** 2, 1
        while float(variance.max()) > 0.1:
            rate = (variance / (2 * stride**2)).clamp(max=0.3)
            for axis in (1, 2):
                size = max(self.depth.shape[axis] - stride, 0)
                first = self.depth.narrow(axis, 0, size)
                second = self.depth.narrow(axis, -size, size)
                step = second - first
                flow = step.masked_fill_(step.abs() > across, 0).mul_(rate)
                first += flow
                second -= flow
            variance, stride = variance - rate * 2 * stride**2, max(stride + 1, stride * 3 // 2)

    def cast_shadows(self, baseline: Tensor) -> None:
        """Lose what a second lens or a projector, `baseline` metres to one side, cannot see."""
        disparity = baseline * (self.distance / self.pitch) / self.depth
        # A crop may be rolled any way, so the second lens may lie on any side.
        for side in range(4):
            axis, images = 1 + side % 2, slice(side, None, 4)
            place = torch.arange(self.depth.shape[axis], device=self.rng.device)
            seen_at = disparity[images] + (place[:, None] if axis == 1 else place)
            if side < 2:
                hidden = seen_at.cummax(axis).values > seen_at + 0.5
            else:
                seen_at = (2 * disparity[images] - seen_at).flip(axis)
                hidden = (seen_at.cummax(axis).values > seen_at + 0.5).flip(axis)
            self.lost[images] |= hidden

    def lose_slopes(self, steepest: Tensor, flying: Tensor | None = None) -> None:
        """Lose surfaces seen edge-on; a `flying` share of them lands between near and far."""
        padded = functional.pad(self.depth[:, None], (1, 1, 1, 1), mode="replicate")[:, 0]
        dx = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
        dy = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
        rise = dx.abs_().add_(dy.abs_())
        slope = rise / (self.depth * (2 * self.pitch / self.distance))
        steep = slope > steepest * (1 + 0.4 * self._patches).clamp(min=0.4)
        # Of the two pixels at a step, the near one usually survives.
        steep &= (self.depth > _nearest(self.depth, 1) + rise / 2) | (self._grain > self.draw(0, 5))
        if flying is not None:
            flies = steep & (self._grain.flip(2) > 2.5 - 4 * flying)
            self.depth = self.depth + flies * rise.clamp(max=0.12) * 0.3 * self._grain.flip(1)
            steep &= ~flies
        self.lost |= steep

    def lose_patches(self, amount: Tensor) -> None:
        """Dark or shiny spots; `amount` runs from 0 for none to 1 for many."""
        self.lost |= self._swell.flip(2) + self._patches + 0.4 * self._grain > 4.5 - 3 * amount

    def lose_dark_surfaces(self, skin: Tensor) -> None:
        """Wide areas that fray into speckle, leaving islands of any shape. Skin is bright."""
        fraying = self.draw(0.0, 0.5) * self._grain.flip(1, 2) + self.draw(0.0, 0.7) * self._patches
        darkness = self._field(0.13) + self.draw(0.0, 0.8) * self._swell.flip(1) + fraying
        self.lost |= ~skin & (darkness > 9 - self.draw(7.5, 10.0, 0.35))

    def lose_mismatches(self, amount: Tensor) -> None:
        """Large holes near edges, where the two images of a stereo pair fail to match."""
        near_edge = self.depth - _nearest(self.depth, self._pixels(0.012)) > _STEP
        near_edge |= _farthest(self.depth, self._pixels(0.009)) - self.depth > 2 * _STEP
        self.lost |= near_edge & (self._swell.flip(1, 2) + 0.3 * self._patches > 3.5 - 3 * amount)

    def add_noise(self, fine: Tensor, medium: Tensor, coarse: Tensor, step: Tensor) -> None:
        """Noise at three scales, then rounding to `step`. All grow behind the hand."""
        noise = (
            fine * self._grain.flip(1, 2) + medium * self._patches.flip(1) + coarse * self._swell
        )
        self.depth = self.depth + noise * (self.depth / self.distance).clamp(max=4)
        step = step.clamp(min=1e-4)
        self.depth = (self.depth / step).round_().mul_(step)

    def finish(self) -> Tensor:
        """Cut off at the sensor's range and resample on its own, shaky grid of pixels."""
        reach = self.distance + self.rng.log_uniform(0.2, 25.0, *self.pitch.shape)
        depth = self.depth.masked_fill(self.lost | (self.depth > reach.clamp(max=9)), 0)
        cell = (self.distance / self.draw(240, 800) / self.pitch).clamp(min=1)
        shake = self.draw(0.0, 0.0012, 0.6) / self.pitch
        places = []
        for size, shape, field in zip(
            depth.shape[1:], ((-1, 1), (1, -1)), (self._grain.flip(1), self._grain), strict=True
        ):
            phase = self.draw(0, 1) * (cell > 1)
            place = torch.arange(size, device=depth.device).view(shape)
            snapped = ((place / cell + phase).round() - phase) * cell
            places.append((snapped + shake * field).round_().clamp_(0, size - 1))
        source = (places[0] * depth.shape[2] + places[1]).long()
        return depth.flatten(1).gather(1, source.flatten(1)).view_as(depth)

    def _pixels(self, metres: float) -> int:
        return max(1, round(metres / self._typical_pitch))

    def _field(self, scale: float) -> Tensor:
        """Smooth noise of about unit spread, whose features are `scale` metres wide."""
        count, height, width = self.depth.shape
        cell = self._pixels(scale)
        if cell == 1:
            return self.rng.normal(1.0, count, height, width)
        knots = self.rng.normal(1.4, count, 1, math.ceil(height / cell), math.ceil(width / cell))
        return functional.interpolate(knots, (height, width), mode="bilinear")[:, 0]


def _nearest(depth: Tensor, reach: int) -> Tensor:
    """The minimum within `reach` pixels; shifted slices beat `max_pool2d` on the CPU."""
    for axis in (1, 2):
        source, depth = depth, depth.clone()
        for shift in range(1, min(reach + 1, depth.shape[axis])):
            size = depth.shape[axis] - shift
            depth.narrow(axis, 0, size).clamp_(max=source.narrow(axis, shift, size))
            depth.narrow(axis, shift, size).clamp_(max=source.narrow(axis, 0, size))
    return depth


def _farthest(depth: Tensor, reach: int) -> Tensor:
    return -_nearest(-depth, reach)


def _structured_light(capture: _Capture) -> None:
    draw = capture.draw
    capture.grow_edges(draw(-0.002, 0.003, 0.8))
    capture.smear(draw(0.0, 0.0035), across=draw(0.008, 0.025))
    capture.cast_shadows(draw(0.015, 0.08, 0.85))
    capture.lose_slopes(draw(3.0, 14.0))
    capture.lose_patches(draw(0.0, 0.8, 0.4))
    capture.add_noise(
        draw(0, 0.001), draw(0, 0.0015), draw(0, 0.0015), step=draw(0.0005, 0.004, 0.6)
    )


def _time_of_flight(capture: _Capture) -> None:
    draw = capture.draw
    capture.grow_edges(draw(-0.002, 0.0025, 0.7))
    capture.smear(draw(0.0, 0.004), across=draw(0.01, 0.04))
    capture.cast_shadows(draw(0.0, 0.04, 0.5))
    capture.lose_slopes(draw(2.5, 10.0), flying=draw(0.0, 1.0, 0.6))
    capture.lose_patches(draw(0.0, 1.0, 0.4))
    capture.add_noise(
        draw(0.0003, 0.0025), draw(0, 0.001), draw(0, 0.0025), step=draw(0.001, 0.001)
    )


def _stereo(capture: _Capture) -> None:
    draw = capture.draw
    # The matching window is so many pixels wide, so it covers less of a near hand.
    window = (capture.distance / 0.6).clamp(max=1)
    capture.flatten_relief(window * draw(0.0, 0.9, 0.6))
    capture.grow_edges(window * draw(0.0, 0.005))
    capture.grow_edges(window * draw(0.0, 0.006, 0.6), window=0.006)
    capture.close_gaps(window * draw(0.1, 1.0, 0.85))
    capture.smear(window * draw(0.002, 0.012), across=draw(0.025, 0.075))
    capture.cast_shadows(draw(0.015, 0.09, 0.9))
    capture.lose_slopes(draw(4.0, 30.0))
    capture.lose_patches(draw(0.0, 0.8, 0.6))
    capture.lose_mismatches(draw(0.0, 1.0, 0.4))
    capture.add_noise(
        draw(0, 0.0005), draw(0.0003, 0.0018), draw(0.0005, 0.0035), step=draw(0.001, 0.001)
    )


SENSORS: dict[str, Callable[[_Capture], None]] = {
    "structured-light": _structured_light,
    "time-of-flight": _time_of_flight,
    "stereo": _stereo,
}


def simulate_depth_sensor(
    rng: Dice,
    depth: Float[Tensor, "n height width"],
    skin: Bool[Tensor, "n height width"],
    focal: Float[Tensor, "n"],
    distance: Float[Tensor, "n"],
    odds: Sequence[float] | Float[Tensor, "n 3"] = (1, 1, 1),
) -> Float[Tensor, "n height width"]:
    """`depth` as sensors report it, with 0 for no reading. `odds` follow the order of `SENSORS`."""
    table = odds if isinstance(odds, Tensor) else rng.tensor(odds).expand(len(depth), -1)
    kinds = rng.pick(table, 1)[:, 0]
    sensed = torch.empty_like(depth)
    for kind, sensor in enumerate(SENSORS.values()):
        if len(rows := (kinds == kind).nonzero()[:, 0]):
            capture = _Capture(rng, depth[rows], distance[rows] / focal[rows], distance[rows])
            sensor(capture)
            capture.lose_dark_surfaces(skin[rows])
            sensed[rows] = capture.finish()
    return sensed
