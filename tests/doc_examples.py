"""Runs the code blocks of a Markdown page in the working directory."""

import re
from pathlib import Path

CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILENAME_COMMENT = re.compile(r"# (\w+\.(?:py|yaml))\n")


def read_code_blocks(page, language):
    blocks = CODE_BLOCK.findall(page.read_text("utf-8"))
    return [code for block_language, code in blocks if block_language == language]


def run_examples(page):
    """Save each block that begins with a file name, and run the other Python blocks in order.

    Returns the variables that they define, as a notebook would have them.
    """
    namespace = {"__name__": "__main__"}
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        filename_match = FILENAME_COMMENT.match(code)
        if filename_match:
            Path(filename_match[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(compile(code, f"a code block of {page.name}", "exec"), namespace)
    return namespace
