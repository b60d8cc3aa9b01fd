"""A generalised additive model for two outcomes, from arrays to arrays.

It knows no table, option, note or version. docs/method.md has the method under the same names:

| File | Holds |
|---|---|
| `blocks.py`, `matrix.py` | the design matrix X, in blocks of rows, and the sums over them |
| `solvers.py` | the penalised loss, and Newton's method and L-BFGS |
| `algebra.py` | the linear algebra of a step |
| `linear.py` | the plain fit, Firth's, and ridge or lasso with a chosen strength |
| `smoothing.py`, `screening.py` | a penalty for each smooth, and score tests that choose pairs |
| `covariance.py` | standard errors that allow for a penalty, and for dependent rows |
"""
