"""The CUDA runtime API, translated into calls of `submission/driver`.

Each `cuda` function is the one of that name. `state.py` has what they share, and `dispatcher.py`
calls them.
"""
