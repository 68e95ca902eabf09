"""Q^{π_t}, learnt from replayed steps."""
