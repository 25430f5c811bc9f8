"""Teams, their keys and their credit, as an operator manages them."""
