"""This package runs one lend: its processes, its sandbox, its services, its control and its tracing."""
