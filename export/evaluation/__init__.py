"""`evaluate`: labelled sets against every estimator and calibrator in a bundle."""
