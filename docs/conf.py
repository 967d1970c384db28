"""Sphinx's settings. `make site` builds the manual into `site`."""

project = "Leadline"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme, html_title, html_show_copyright, html_copy_source = "furo", "Leadline", False, False
myst_heading_anchors = 3
default_role = "code"  # Docstrings quote names in single backticks.
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_class_signature = "mixed"
