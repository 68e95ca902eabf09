import re

import pytest

from tests.support import box_format
from vrcpi_torch import Config
from vrcpi_torch.networks.footprint import require_room_for_batches
from vrcpi_torch.system import memory


def test_images_that_would_fill_the_memory_are_refused_with_a_size_that_fits(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda promised: 7 * 2**30)
    with pytest.raises(memory.ShortOfMemory, match="786,432 numbers") as refusal:
        require_room_for_batches(Config(), box_format(512 * 512 * 3, 2))
    advised = int(re.search(r"them to (\S+)", str(refusal.value))[1].replace(",", ""))
    assert advised > 4 * 84 * 84
    require_room_for_batches(Config(), box_format(advised, 2))
