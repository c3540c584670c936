#!/usr/bin/env bash
# The wheel must work with nothing pinned, on the newest Python that its dependencies have wheels for.
set -euo pipefail
wheel=$1
oldest_tried=13
# pyvips is published only as source, which needs no compiler.
only_wheels=(--only-binary :all: --no-binary pyvips)

new_python() {
  rm -rf newest
  micromamba create --quiet --yes --prefix ./newest --channel conda-forge "$1" pip >/dev/null
}

new_python python
minor=$(newest/bin/python -c 'import sys; print(sys.version_info.minor)')
until newest/bin/python -m pip install --quiet --no-compile --root-user-action ignore "${only_wheels[@]}" "$wheel"; do
  echo "The dependencies can't be installed on Python 3.$minor"
  minor=$((minor - 1))
  test "$minor" -ge "$oldest_tried"
  new_python "python=3.$minor"
done

newest/bin/cellsight demo --grid 8x6 --out demo-newest
test "$(wc -l <demo-newest/cells.csv)" = 49
newest/bin/python - <<'PYTHON'
import sys

import anndata
import pandas as pd
from scipy import sparse

import cellsight

cells = anndata.read_h5ad("demo-newest/cells.h5ad")
types = cellsight.annotate(cells, annotator="pbmc")["cell_type"]
assert types.index.equals(cells.obs_names)
assert (~types.isin(["", "Unknown"])).sum() >= 20, types.value_counts()

# A raw matrix's empty droplets are written by code of their own.
empty = anndata.AnnData(sparse.csr_matrix((600, cells.n_vars), dtype="float32"), var=cells.var[[]])
raw = anndata.concat([anndata.AnnData(cells.X, cells.obs[[]], cells.var[[]]), empty])
raw.write_h5ad("raw.h5ad")
assert len(cellsight.run(out="raw", counts="raw.h5ad", annotator="pbmc").cells()) == raw.n_obs
print(f"The wheel works on Python {sys.version.split()[0]} with pandas {pd.__version__}")
PYTHON

# uv takes the newest NumPy and goes back in its other packages to fit, where pip does the opposite.
newest/bin/python -m pip install --quiet --root-user-action ignore uv
newest/bin/uv pip install --quiet --python newest/bin/python --upgrade "$wheel"
newest/bin/python -c 'import scanpy'
