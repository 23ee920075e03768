"""Published estimators, calibrators, the vote and the hand-off. None is loaded unless it is selected."""
