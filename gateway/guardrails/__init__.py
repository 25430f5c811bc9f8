"""The operator's checks on what goes to a model, and on what comes back."""
