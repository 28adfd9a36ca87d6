"""How Sphinx builds the manual into a site. `scripts/docs` runs it, from the top of the repository.

The pages are plain Markdown, so that they also read on a repository's page. So the navigation is
here, and not in them. Equations become MathML, which browsers draw with no script or download.
"""

import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

from geocal import __version__

NAVIGATION = {
    "Start": ["tutorial"],
    "How to": [
        "how-to/map-files",
        "how-to/live-site",
        "how-to/trust",
        "how-to/winter",
        "how-to/sensors",
        "how-to/school",
        "how-to/colocate",
        "how-to/gis",
        "how-to/python",
    ],
    "Explanation": ["method", "accuracy", "speed"],
    "Reference": [
        "reference/commands",
        "reference/region-keys",
        "reference/api",
        "input-files",
        "grids",
        "regions",
        "feeds",
        "reference/services",
        "outputs",
        "web-map",
        "aggregates",
        "validation",
        "colocation",
        "reference/models",
        "operation",
        "hosting",
    ],
    "Project": ["../CHANGELOG", "../CONTRIBUTING", "architecture"],
}

project = "geocal"
release = __version__
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build", "node_modules"]

extensions = ["myst_parser"]
myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 4
highlight_language = "text"
# These would turn the two hyphens of a flag into a dash.
smartquotes = False

html_theme = "furo"
html_title = f"geocal {release}"
html_math_renderer = "mathml"
html_show_copyright = False
html_copy_source = False
html_static_path = ["tools/site.css"]
html_css_files = ["site.css"]


def add_navigation(app, page, source):
    if page != root_doc:
        return
    for caption, pages in NAVIGATION.items():
        entries = "\n".join(f"docs/{each}" for each in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def write_mathml(translator, node):
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def add_index_page(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index_page)
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
