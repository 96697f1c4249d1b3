"""The Sphinx site, which `make docs` builds."""

import torchdali

project = "torchdali"
release = torchdali.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4
default_role = "literal"  # As in Markdown.
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_mock_imports = ["tensorflow"]
