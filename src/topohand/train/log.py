"""A run's progress bar and TensorBoard curves."""

from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

_STEPS_PER_POINT = 50
_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class Log:
    def __init__(self, run: Path, step: int, progress: float, silent: bool) -> None:
        # On resuming, TensorBoard drops the points that came after the checkpoint.
        self._board = None if silent else SummaryWriter(str(run), purge_step=step + 1)
        self._bar = tqdm(total=1.0, initial=progress, bar_format=_BAR, disable=silent)
        self._recent: list[dict[str, float]] = []

    def add(self, terms: dict[str, float], step: int, progress: float) -> None:
        if self._board is None:
            return
        self._recent.append(terms)
        self._bar.update(min(progress, 1.0) - self._bar.n)
        if step % _STEPS_PER_POINT == 0 or progress >= 1:
            means = {name: fmean(row[name] for row in self._recent) for name in terms}
            self._recent.clear()
            self._bar.set_postfix({"step": str(step)} | means)
            for name, mean in means.items():
                self._board.add_scalar(f"loss/{name}", mean, step)

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()
