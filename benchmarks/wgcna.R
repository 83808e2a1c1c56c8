# R WGCNA in one block, with our defaults: Rscript wgcna.R TABLE CORES POWER
suppressMessages(library(WGCNA))
arguments <- commandArgs(trailingOnly = TRUE)
expression <- t(as.matrix(read.delim(arguments[1], row.names = 1)))
found <- blockwiseModules(
  expression, power = as.numeric(arguments[3]), nThreads = as.integer(arguments[2]),
  maxBlockSize = ncol(expression), networkType = "signed", minModuleSize = 30, minKMEtoStay = 0.2,
  mergeCutHeight = 0.25, pamRespectsDendro = FALSE, numericLabels = TRUE
)
cat(found$colors, "\n")
