"""Run the ``kliep`` command as ``python -m kliep_cvx``."""

from ._cli.main import run

if __name__ == "__main__":
    run()
