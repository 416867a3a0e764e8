"""Shows an output's runs and ensembles side by side, in TensorBoard and in the user's trackers.

All is read from the output, so a continued run, an added seed and an added tracker are no special
cases. The curves in it are written by training/logs.py.
"""
