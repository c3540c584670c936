"""What stages run on: the store, inference, settings, errors and progress."""
