"""Message templates for findings. `device` and `common` serve all languages; each also has its own file.

Each file has `SYMPTOMS` and `REMEDIES`. `language.py` describes the templates' syntax.
"""
