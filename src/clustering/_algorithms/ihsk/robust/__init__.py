"""The parts of the default method, which `ihsk/fit.py` puts together. In the order of their use:

the sample    sample, prepare, scaling, neighbors
the search    solve, table, method, first, em, fitness, selection
the count     count, islands
the finish    finish, estimate, relevance, euclidean, numbering
the model     mixture, gaussian
"""
