"""Survey findings: a hierarchical probit on the window's answers and raw features, sampled when asked for."""
