"""A whole analysis in one module and one registration: the spread of each gene."""

from dataclasses import dataclass

import pandas as pd

from coexpr_dask.io.ingest import load
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.prepare import prepare
from coexpr_dask.runs.result import Analysis, Loaded, Result
from coexpr_dask.runs.runner import run_analysis
from coexpr_dask.settings.fields import setting
from coexpr_dask.settings.functions import takes
from coexpr_dask.settings.register import register
from coexpr_dask.settings.shared import ExpressionSettings, OneMatrix, Output


@dataclass(frozen=True, kw_only=True)
class SpreadSettings(ExpressionSettings, Output, OneMatrix):
    """The settings of ``coexpr-dask spreads``."""

    top: int = setting(8, "How many.", least=1)


@dataclass(repr=False)
class Spreads(Result):
    page = "toy:page"

    genes: pd.DataFrame

    def _tables(self):
        return {"spreads": self.genes, "skipped": self.skipped}


def page(result):
    return result.genes.to_html()


class SpreadAnalysis(Analysis):
    def load(self):
        preparation = Preparation.of(self.settings)
        expression = load(self.settings.expression, preparation, self.engine.local_plan, self.context.scratch)
        self.prepared = prepare(expression, preparation)
        return Loaded(self.prepared.identity, [self.prepared.facts])

    def compute(self):
        def spreads():
            return {
                "sd": [sd for block in self.prepared.blocks(self.prepared.genes, 64, 0) for sd in block.std(axis=1)]
            }

        table = pd.DataFrame({"gene": self.prepared.genes} | self.context.journal().remembered("spreads", spreads))
        return Spreads(table.nlargest(self.settings.top, "sd"))


@takes(SpreadSettings)
def spreads(settings):
    return run_analysis(settings)


register("spreads", "toy:SpreadSettings", "toy:SpreadAnalysis", "List the genes that vary most.")
