import numpy as np
from numpy.typing import NDArray

from mcext._core.covariance import Setup as Setup
from mcext._core.covariance import Strategy as Strategy

class Natural(Strategy):
    def __init__(
        self,
        setup: Setup,
        shaping: str,
        mirrored: bool,
        optimizer: str,
        learning_rate: float,
        relative: bool,
        sigma_learning_rate: float,
        sigma_decay: float,
        weight_decay: float,
    ) -> None: ...

class SepCma(Strategy):
    def __init__(self, setup: Setup, active: bool) -> None: ...

class Genetic(Strategy):
    def __init__(self, setup: Setup, survivors: int, sigma_decay: float) -> None: ...

class LmMa(Strategy):
    def __init__(self, setup: Setup, memory: int) -> None: ...
    def direction_rates(self) -> NDArray[np.float64]: ...

def redraw(
    setup: Setup,
    mean: NDArray[np.float64],
    stds: NDArray[np.float64],
    generation: int,
    mirrored: bool,
    first_draw: int,
    points: NDArray[np.float64],
) -> None: ...
