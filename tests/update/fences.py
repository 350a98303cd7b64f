def fence(language, *lines):
    return "\n".join([f"```{language}", *lines, "```", "", ""])


def session(*lines):
    return fence("pycon", *lines)


def transcript(*lines):
    return fence("console", *lines)


def skipped(block):
    return f"<!-- arena: skip it needs a GPU -->\n{block}"
