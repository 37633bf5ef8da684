"""Adds the repository's top-level pages to the MkDocs site, with the README as its home page.

Every link is written for GitHub, where these pages are one folder above the rest. On the site all
the pages are in one folder, so the links are adjusted.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
TOP_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "LICENSE": "licence.md",
}


def on_files(files, config):
    for name, page in TOP_PAGES.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, **_):
    def adjusted(link):
        return f"]({TOP_PAGES.get(link[1], link[1])}"

    return re.sub(r"\]\((?:docs/|\.\./)?([^)#]*)", adjusted, markdown)
