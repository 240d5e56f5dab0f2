"""A reduced case with one thing made usual, and the words for that thing. `nearby` judges the variants."""
