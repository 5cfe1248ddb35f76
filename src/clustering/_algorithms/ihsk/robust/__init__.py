"""The parts of the default method, which `ihsk/fit.py` puts together."""
