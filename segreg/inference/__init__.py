"""Statistics on top of solutions: covariances, tests and the choice of k."""
