"""What any process may use: errors, limits, text, files, the toolchain, and starting processes.

Calls that only some operating systems have are made here, and in no other package.
"""
