"""Quality control, the verdict on each row, gene matching and batch correction."""
