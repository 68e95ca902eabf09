"""The same as `vrcpi train`. See `python train.py --help`."""

from vrcpi_torch.cli.main import main

if __name__ == "__main__":
    main("train")
