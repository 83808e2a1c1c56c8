"""The report of a comparison between two conditions."""

from functools import partial

from coexpr_dask.differential.result import Differences
from coexpr_dask.report import differential_figures as figures
from coexpr_dask.report.page import Grid, Picture, Section, left_out_section, render
from coexpr_dask.report.sample_section import sample_sections

_MOST_ROWS = 500
_PAIRS_DRAWN = 4


def differences_page(result: Differences) -> str:
    sections = [Section("Result", [*result.advice, result.check, *result.caveats], lead=repr(result))]
    if "module_comparison" in result.own_tables:
        text = "jaccard_sum is a module's overlap with the other condition's modules: near 1 if it is found there too."
        picture = Picture(
            partial(figures.plot_cut_heights, result),
            "Each curve scores the modules that come of cutting one condition's gene tree at each height. "
            "Higher is better, and the dot marks the cut that was used.",
        )
        sections.append(Section("Modules", [text], [picture], [Grid(result.own_tables["module_comparison"])]))
    if result.n_written:
        sections += _details(result)
    sections += [*sample_sections(result), left_out_section(result.skipped)]
    methods = Section("Methods", [_methods(result)], notes=[result.method.citation])
    return render("Differential co-expression", [*sections, methods])


def _details(result: Differences) -> list[Section]:
    by = "The classes are the method's own." if "class" in result.pairs else "Here 0 means an r between −0.3 and 0.3."
    overview = [
        Picture(
            partial(figures.plot_correlations, result),
            "A point is a gene pair. The further it lies from the diagonal, the more its correlation changed. "
            "Blue pairs are more strongly correlated in the first condition, and orange pairs in the second.",
        ),
        Picture(
            partial(figures.plot_classes, result),
            "Each bar counts the pairs with one kind of change. For example, +/0 is a positive correlation in "
            f"the first condition and none in the second. {by}",
        ),
    ]
    rewired = Picture(
        partial(figures.plot_rewired, result),
        "A longer bar means that the gene's co-expression changed with more genes. All passing pairs are "
        "counted, whether or not they were written to network.tsv.",
    )
    nodes = result.nodes.query("weight > 0").head(_MOST_ROWS)
    drawn = [
        Picture(
            partial(figures.plot_gene_pair, result, rank),
            f"Pair {rank + 1}. A point is a sample, placed by the two genes' expression. Compare the trends of "
            "the two colours, which are the conditions.",
        )
        for rank in range(min(result.n_written, _PAIRS_DRAWN))
    ]
    text = f"Up to {_MOST_ROWS} are shown; network.tsv has all that were written."
    return [
        Section("How correlations change", pictures=overview),
        Section("Most rewired", pictures=[rewired], grids=[Grid(nodes, searchable=True)]),
        Section("Strongest pairs", [text], drawn, [Grid(result.pairs.head(_MOST_ROWS), searchable=True)]),
    ]


def _methods(result: Differences) -> str:
    settings = result.run["parameters"]
    sides = " and ".join(
        f"{one['condition']} ({one['n_samples']:,} samples; transform: {one['transform']})"
        for one in result.run["inputs"]
    )
    measure = f" on {settings['cor_method']} correlations" if "cor_method" in settings else ""
    check = ""
    if test := result.run.get("shuffle_test"):
        check = (
            " They also had to pass a shuffle test: their rank correlation had to differ "
            "by an amount that under a tenth as many pairs reached in 19 of 20 shuffles of the samples "
            f"({test['n_shuffles']} shuffles were scored)."
        )
    return (
        f"Co-expression of {len(result.nodes):,} {settings['nodes']} was compared between {sides} by "
        f"{result.method.title}{measure}, with coexpr_dask {result.run['versions']['coexpr_dask']}. "
        f"Pairs were kept on the rule: {result.method.rule}.{check}"
    )
