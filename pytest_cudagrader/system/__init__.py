"""What any process may use: errors, limits, text, files, the toolchain, and starting processes.

No other subpackage makes a call that some operating system lacks.
"""
