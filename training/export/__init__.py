"""From a fitted method to the weights of an artifact."""
