"""The same as `vrcpi evaluate`. See `python evaluate.py --help`."""

from vrcpi_torch.cli.main import main

if __name__ == "__main__":
    main("evaluate")
