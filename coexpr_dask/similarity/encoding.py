"""How similarity values are stored: as float32, or as 16-bit steps between known bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEPS = 65534  # 65535 is the fill value, which xarray reads as NaN


@dataclass(frozen=True)
class Encoding:
    dtype: str
    low: float
    high: float

    @property
    def step(self) -> float:
        return (self.high - self.low) / _STEPS

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        values = np.clip(values, self.low, self.high)
        if self.dtype == "uint16":
            values -= self.low - self.step / 2  # so that truncation rounds to nearest
            values *= 1 / self.step
        return values.astype(self.dtype, copy=False)

    def decode(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        return (stored * self.step + self.low if self.dtype == "uint16" else stored).astype(np.float32)

    def cf_attributes(self) -> dict[str, Any]:
        """Return the attributes from which xarray decodes the values by itself."""
        if self.dtype == "uint16":
            return {"scale_factor": self.step, "add_offset": self.low, "_FillValue": _STEPS + 1}
        return {}
