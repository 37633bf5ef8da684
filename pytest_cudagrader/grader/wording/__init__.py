"""Puts findings into words. `device` and `common` serve every language, and each has a file too.

Such a file has `SYMPTOMS` and `REMEDIES`. `language.py` says what their templates may hold.
"""
