collect_ignore = ["project", "handbook"]
