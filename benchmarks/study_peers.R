# Tests the tables that study_peers.py wrote to a folder with DESeq2, edgeR and limma.
library(limma)
folder <- commandArgs(TRUE)[1]
read <- function(name) as.matrix(read.csv(file.path(folder, name), row.names = 1, check.names = FALSE))
write <- function(table, name) write.csv(table, file.path(folder, name))

for (name in sub("-model.csv", "", list.files(folder, "-model.csv"))) {
  # The last term of a model is the condition.
  model <- read(paste0(name, "-model.csv"))
  values <- t(read(paste0(name, "-values.csv")))
  if (name == "shares") {
    fit <- eBayes(lmFit(values, model))
    write(data.frame(limma = fit$p.value[, ncol(model)]), "shares-theirs.csv")
    next
  }
  # These take seconds to load, which the shares are spared.
  library(DESeq2)
  library(edgeR)
  data <- DESeqDataSetFromMatrix(values, data.frame(row.names = colnames(values)), model)
  data <- DESeq(data, minReplicatesForReplace = Inf, quiet = TRUE)
  wald <- results(data, independentFiltering = FALSE)
  counts <- calcNormFactors(DGEList(values))
  quasi <- glmQLFTest(glmQLFit(estimateDisp(counts, model), model))
  write(
    data.frame(DESeq2 = wald$pvalue, edgeR = quasi$table$PValue, row.names = rownames(values)),
    paste0(name, "-theirs.csv")
  )
}
