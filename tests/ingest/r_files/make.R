# Writes this folder's .rds files from simulated counts: Rscript make.R
# seurat5.rds needs SeuratObject 5, and the others SeuratObject 4 and SingleCellExperiment.
library(Matrix)
library(SeuratObject)

# The tests compute the same values.
genes <- c("CD3E", "CD4", "CD8A", "MS4A1", "CD79A", "LYZ", "CST3", "NKG7", "GNLY", "PPBP", "ACTB", "MT-CO1")
cells <- paste0(c("AAAACCCC", "AAAAGGGG", "AAAATTTT", "CCCCGGGG", "CCCCTTTT", "GGGGTTTT"), "-1")
dense <- outer(seq_along(genes), seq_along(cells), function(gene, cell) (gene * cell + gene) %% 5)
dimnames(dense) <- list(genes, cells)
counts <- as(dense, "CsparseMatrix")
tags <- matrix(1:12, 2, dimnames = list(c("Tag1", "Tag2"), cells))
map <- matrix(1:12 / 2, 6, dimnames = list(cells, c("UMAP_1", "UMAP_2")))
columns <- data.frame(
  donor = factor(c("Zoë", "b", "Zoë", "b", NA, "b")), age = c(30L, 41L, 30L, 41L, NA, 41L),
  row.names = cells
)

seurat <- CreateSeuratObject(counts, meta.data = columns)
seurat[["umap"]] <- CreateDimReducObject(map, key = "UMAP_", assay = "RNA")

if (packageVersion("SeuratObject") >= "5") {
  seurat[["HTO"]] <- CreateAssay5Object(counts = as(tags, "CsparseMatrix"))
  seurat[["RNA"]] <- split(seurat[["RNA"]], f = rep(c("one", "two"), 3))
  saveRDS(seurat, "seurat5.rds")
  quit()
}

seurat[["HTO"]] <- CreateAssayObject(tags)
seurat[["SCT"]] <- CreateAssayObject(2 * counts)
DefaultAssay(seurat) <- "SCT"
saveRDS(seurat, "seurat4.rds")

library(SingleCellExperiment)
experiment <- SingleCellExperiment(
  list(logcounts = log1p(counts), counts = counts), colData = columns, reducedDims = list(UMAP = map),
  altExps = list(HTO = SingleCellExperiment(list(counts = tags)))
)
saveRDS(experiment, "experiment.rds", compress = "xz")

saveRDS(counts, "sparse.rds")
saveRDS(as(counts, "TsparseMatrix"), "triplets.rds", compress = "bzip2")
saveRDS(t(dense), "cells_in_rows.rds", compress = FALSE)
saveRDS(as.data.frame(dense), "data_frame.rds", version = 2)
saveRDS(list(a = counts, b = counts), "list.rds")
