"""The three algorithms as a textbook gives them: plain, slow, and easy to check.

No estimator runs this code. The tests hold the tuned forms to it, and the manual shows it.
"""
