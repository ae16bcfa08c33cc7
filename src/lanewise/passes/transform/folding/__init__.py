"""Each dialect's folds, which every greedy pass applies, and its patterns, which only canonicalize does."""
