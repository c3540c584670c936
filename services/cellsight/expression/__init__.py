"""Quality control, the verdict on each library, gene matching and batch correction."""
