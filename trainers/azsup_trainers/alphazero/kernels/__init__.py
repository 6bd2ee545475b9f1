"""The compiled parts: rules, solver, features and tree search. Nothing here imports torch."""
