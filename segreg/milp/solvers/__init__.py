"""What differs between solvers: features, option names, silence, starts, bounds and Ctrl-C.

HiGHS, SCIP and Gurobi get the matrices directly. Through linopy they would print, lose their
start or their bound, or report zeros as a solution.
"""
