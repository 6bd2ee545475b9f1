"""The games: rules, features, solvers and fixed opponents."""
