"""Sample sheets and their studies, in pure functions that both modes share."""
