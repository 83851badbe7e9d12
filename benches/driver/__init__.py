"""The parts of run.py and plot.py."""
