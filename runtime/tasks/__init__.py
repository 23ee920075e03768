"""The kinds of model. No other folder asks which kind it has."""
