"""The result of a single-cell analysis, as tables."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from coexpr_dask.cells.modules import CellModules


@dataclass(repr=False)
class CellNetworks:
    modules: CellModules
    chosen: dict[str, int]  # each group's module
    coexpression: pd.DataFrame  # the edges within those modules
    network: pd.DataFrame  # as in network.tsv
    drugs: pd.DataFrame | None
    notices: list[str]  # of the steps that were skipped
    run: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [repr(self.modules)]
        for group, module in self.chosen.items():
            own = self.network[self.network["condition"] == group]
            line = f"{group}: module {module}, of {len(self.modules.members(module)):,} genes"
            if len(own):
                line += f"; regulators {own['regulator'].nunique():,}, links {len(own):,}"
            else:
                line += "; no links"
            if self.drugs is not None:
                line += f", drugs {(self.drugs['condition'] == group).sum():,}"
            lines.append(line + ".")
        return "\n".join(lines)
