"""Whether the batches of a new run will fit in memory."""

from vrcpi_torch.config import Config, NeuralConfig, QFunctionConfig
from vrcpi_torch.data.states import StateFormat
from vrcpi_torch.system import devices, memory

BYTES_PER_NUMBER = 20  # of a state in a batch, over all its copies; measured with 30,000 numbers


def require_room_for_batches(config: Config, format: StateFormat) -> None:
    """The states of several gradient steps are held at once, as floats."""
    critic, oracle, states = config.estimator, config.oracle, 0
    if isinstance(critic, QFunctionConfig):
        states = -(-critic.updates // critic.rounds) * critic.batch
    if isinstance(oracle, NeuralConfig):
        states = max(states, oracle.updates * oracle.batch)
    per_number, free = BYTES_PER_NUMBER * states, max(0, memory.free_bytes(0))
    if format.device == devices.HOST and per_number * format.reals > free:
        raise memory.ShortOfMemory(
            f"Learning from observations of {format.reals:,} numbers would take "
            f"{per_number * format.reals / 2**30:,.1f} GiB, and there is room for "
            f"{free / 2**30:,.1f} GiB. Shrink them to {free // (2 * per_number):,} numbers or "
            "fewer, for example with the wrapper ResizeObservation."
        )
