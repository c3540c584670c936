# The barcodes that emptyDrops calls cells, with its defaults: RAW.h5 OUT.txt
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(DropletUtils))
set.seed(0)
lane <- read10xCounts(arguments[1])
genes <- as(counts(lane), "CsparseMatrix")[rowData(lane)$Type == "Gene Expression", ]
writeLines(lane$Barcode[which(emptyDrops(genes)$FDR <= 0.001)], arguments[2])
