"""The commands that compare two conditions."""

from typing import Any

import click

from coexpr_dask import names
from coexpr_dask.cli import options
from coexpr_dask.cli.options import choice, comma_list, number, say


@click.group(cls=options.InOrder)
def diff() -> None:
    """Find gene pairs whose co-expression differs between two conditions.

    Each method takes two genes x samples tables, or one with --sample-sheet and --group.
    """


def _method(name: str, summary: str, *own: Any) -> None:
    @diff.command(name, help=summary)
    @click.argument("cond1", required=False)
    @click.argument("cond2", required=False)
    @click.option("--out", "--output_path", required=True, metavar="DIR", help="A new or empty folder for the results.")
    @click.option("--input_file_1", metavar="FILE", help="The grn-benchmark's spelling of COND1,")
    @click.option("--input_file_2", metavar="FILE", help="... and of COND2.")
    @click.option("--group", metavar="COLUMN", help="With one table: the sample sheet's column of conditions.")
    @click.option("--conditions", metavar="A,B", callback=comma_list(), help="Their names.  [default: the files']")
    @number("--max-edges", 1_000_000, "Write only this many of the strongest pairs.")
    @options.together(*own)
    @options.no_report
    @options.reads_expression
    @options.computes
    def command(**settings: Any) -> None:
        for side in "12":
            if f"input_file_{side}" in settings:
                if f"cond{side}" in settings:
                    raise click.UsageError("Give the tables as arguments or as --input_file_1 and 2, not both ways.")
                settings[f"cond{side}"] = settings.pop(f"input_file_{side}")
        if "cond1" not in settings:
            raise click.UsageError("Missing argument 'COND1'.")
        from coexpr_dask.jobs.differential import compare_conditions

        say(f"\n{compare_conditions(name, **settings)}\nResults are in {settings['out']}.")


def _correlation(choices: tuple[str, ...], default: str) -> Any:
    return choice("--cor-method", choices, f"The correlation.  [default: {default}]")


_method(
    "ztest",
    "Fisher's z-test: does the correlation differ?",
    _correlation(names.FISHER_COR_METHODS, "spearman"),
    number("--alpha", 0.1, "The false discovery rate; 1 keeps every pair."),
)
_method(
    "dgca",
    "DGCA: the z-test with classes and a permutation null.",
    _correlation(names.FISHER_COR_METHODS, "pearson"),
    choice(
        "--p-adjust", names.DGCA_ADJUSTMENTS, "Correction for multiple testing.  [default: perm]", "p_adjust_method"
    ),
    number("--alpha", 0.05, "For the adjusted p; 1 keeps every pair."),
    number("--permutations", 10, "Shuffles of the samples."),
    click.option("--clamp", metavar="LOW,HIGH", callback=comma_list(float), help="Limits of r.  [default: -0.99,0.99]"),
    choice("--sign", names.DGCA_SIGNS, "Count only correlations of this sign.  [default: none]"),
    number("--sig-threshold", 1.0, "The class is NonSig unless the adjusted p is lower."),
    click.option("--gene-scores", is_flag=True, help="Also test each gene's median z."),
    options.seed,
)
_method(
    "magic",
    "MAGIC: strongly correlated in just one condition.",
    _correlation(("pearson",), "pearson"),
    number("--alpha", 0.05, "For the modulation test."),
    click.option("--bonferroni/--no-bonferroni", default=True, help="Correct for the number of pairs.  [default: yes]"),
    number("--min-score", 0.6, "The least difference in strength."),
    click.option("--score-samples", type=float, help="The sample size of that score.  [default: the mean of the two]"),
    click.option("--gmt", "gene_sets", metavar="FILE", help="Compare these gene sets (GMT or MSigDB JSON), not genes."),
)
_method(
    "discordant",
    "Discordant: a change between null, negative and positive.",
    _correlation(names.DISCORDANT_COR_METHODS, "spearman"),
    number("--components", 3, "Or 5, to tell strong correlations from weak."),
    choice("--em", names.EM_VARIANTS, "averaged is the R package's, plain the paper's.  [default: averaged]"),
    number("--min-pp", 0.95, "The least posterior probability."),
    number("--min-difference", 0.6, "The least |r1 - r2|."),
    click.option("--subsample", is_flag=True, help="Fit to 100 sets of pairs that share no gene."),
    number("--sparcc-draws", 0, "Take SparCC's median over this many Dirichlet draws."),
    options.seed,
)
_method("codc", "CODC: any change in dependence, by copulas.", number("--min-distance", 0.6, "From 0 to 1."))
_method(
    "moda",
    "MODA: modules that are specific or conserved.",
    _correlation(names.MODULE_COR_METHODS, "pearson"),
    number("--power", 10.0, "The soft threshold."),
    choice("--criterion", names.MODA_CRITERIA, "It chooses the height of the cut.  [default: density]"),
    number("--min-module-size", 30, "Genes."),
    number("--specific-margin", 0.1, "Above the least overlap with the other condition's modules."),
    number("--conserved-margin", 0.1, "Below the greatest."),
    click.option("--include-unassigned", is_flag=True, help="Take unassigned genes as a module, as the original does."),
)
