"""Print results in the form that the docs use."""


def print_table(header, rows):
    """Print each row as soon as it is ready."""
    print("|", " | ".join(header), "|")
    print("|---" + "|--:" * (len(header) - 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()
