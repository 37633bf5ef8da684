"""The programs of the toolkit that `system/toolkit.py` lays out. Each is run as a script."""
