"""The wrappers of Gymnasium and Stable-Baselines3, each included in a controller or rejected.

A controller's signals are those of the plant: the innermost environment, or the one that was
passed to `mark_as_plant`.
"""
