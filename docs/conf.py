"""Sphinx settings."""

project = "clustering"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
html_theme = "furo"
html_title = "clustering"
html_show_copyright = False
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
