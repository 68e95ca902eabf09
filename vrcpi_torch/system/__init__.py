"""What the machine provides: files, locks, signals, cores, devices and imports."""
