# R coexpr on the same files: Rscript coexpr.R FOLDER CORES workflow|mi_clr|spearman|kendall
suppressMessages(library(coexpr))
arguments <- commandArgs(trailingOnly = TRUE)
cores <- as.integer(arguments[2])
find <- function(name) Sys.glob(file.path(arguments[1], paste0(name, ".tsv*")))
read_species <- function(number) as.matrix(read.delim(find(paste0("sp", number)), row.names = 1))

if (arguments[3] == "workflow") {
  networks <- lapply(1:2, function(number) calculate_pcc_mr(read_species(number), n_cores = cores))
  orthologs <- read.delim(find("orthologs"))
  scores <- calculate_ors(calculate_ccs(networks[[1]], networks[[2]], orthologs, n_cores = cores))
} else {
  expression <- read_species(1)
  timing <- system.time(
    if (arguments[3] == "mi_clr") {
      calculate_mi_clr(expression, n_cores = cores)
    } else {
      calculate_pcc_mr(expression, cor_method = arguments[3], n_cores = cores)
    }
  )
  cat(timing[["elapsed"]], "\n")
}
