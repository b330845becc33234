"""Model folders: the card, the weights, and prediction."""
