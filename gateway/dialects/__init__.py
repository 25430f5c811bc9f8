"""One codec per dialect, between its wire format and the conversation model."""
