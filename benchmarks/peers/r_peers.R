# Seurat and sctransform, on Matrix Market folders: transfer REFERENCE QUERY OUT | sct COUNTS OUT | anchors REFERENCE QUERY OUT
suppressMessages(library(Seurat))
arguments <- commandArgs(trailingOnly = TRUE)
out <- tail(arguments, 1)
set.seed(0)

counts <- function(folder) {
  values <- as(Matrix::readMM(file.path(folder, "matrix.mtx")), "CsparseMatrix")
  dimnames(values) <- list(readLines(file.path(folder, "genes.txt")), paste0(basename(folder), seq_len(ncol(values))))
  values
}
prepared <- function(folder) NormalizeData(CreateSeuratObject(counts(folder)), verbose = FALSE)
write_values <- function(values) writeBin(as.vector(as.matrix(values)), out, size = 4)

if (arguments[1] == "transfer") {
  reference <- FindVariableFeatures(prepared(arguments[2]), verbose = FALSE)
  anchors <- FindTransferAnchors(reference, prepared(arguments[3]), dims = 1:30, verbose = FALSE)
  labels <- readLines(file.path(arguments[2], "labels.txt"))
  writeLines(TransferData(anchors, labels, dims = 1:30, verbose = FALSE)$predicted.id, out)
} else if (arguments[1] == "sct") {
  fit <- sctransform::vst(counts(arguments[2]), return_gene_attr = TRUE, verbosity = 0)
  variable <- head(order(-fit$gene_attr$residual_variance), 3000)
  writeLines(rownames(fit$y)[variable], paste0(out, ".genes"))
  write_values(fit$y[variable, ])
} else {
  sets <- lapply(arguments[2:3], prepared)
  anchors <- FindIntegrationAnchors(sets, reference = 1, anchor.features = rownames(sets[[1]]), verbose = FALSE)
  pairs <- anchors@anchors[anchors@anchors$dataset1 == 1, c("cell1", "cell2")]
  write.csv(pairs - 1, paste0(out, ".csv"), row.names = FALSE)
  write_values(GetAssayData(IntegrateData(anchors, verbose = FALSE))[rownames(sets[[1]]), colnames(sets[[2]])])
}
