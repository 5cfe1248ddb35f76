"""Mean shift: kernels, climbing and the choice of bandwidth."""
