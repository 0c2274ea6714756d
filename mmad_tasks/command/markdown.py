"""Text for Markdown."""

import re

from mmad_tasks.core.terminal import printable

# An underscore inside a word is plain text, and common in names.
_MARKUP = re.compile(r"[\\`*~$&<>\[\]|]|(?<![^\W_])_|_(?![^\W_])")


def markdown_text(text: object) -> str:
    """One line that shows as it is. Entities, since the site splits a cell even at `\\|`."""
    return _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", printable(str(text)))
