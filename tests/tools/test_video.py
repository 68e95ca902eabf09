import io

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from tests import zoo
from vrcpi_torch import VRCPI, UsageError
from vrcpi_torch.tools import video

GREY = np.full((10, 20), 51, np.uint8)


def painter(frame):
    class Painter(zoo.Counter):
        metadata = {"render_modes": ["rgb_array"], "render_fps": 30.5}  # noqa: RUF012

        def render(self):
            return frame if self.render_mode == "rgb_array" else None

    return Painter


def clip_of(env):
    agent = VRCPI(env, num_envs=1)
    video.require_renderer(agent.envs.source)
    return Image.open(io.BytesIO(video.record(agent.policy, agent.envs.source, True, 0).gif))


@pytest.mark.parametrize(
    "frame",
    [GREY, GREY[..., None], np.dstack([GREY] * 3) / 255, np.stack([GREY] * 3) * 1.0, [GREY]],
    ids=["grey", "one channel", "up to 1", "channels first", "list"],
)
def test_frames_of_any_usual_form_give_the_same_picture(frame):
    picture = clip_of(painter(frame)).convert("RGB")
    assert (picture.size, picture.getcolors()) == ((200, 100), [(20_000, (51, 51, 51))])


@pytest.mark.parametrize("env", ["MinAtar/Breakout-v1", lambda: gym.make("CartPole-v1")])
def test_real_environments_give_a_moving_clip(env):
    assert clip_of(env).n_frames > 2


@pytest.mark.parametrize("frame", [None, "text", np.zeros((5, 5, 7))])
def test_what_is_no_picture_is_refused_before_the_run(frame):
    with pytest.raises(UsageError, match="Painter cannot be watched: render"):
        video.require_renderer(VRCPI(painter(frame)).envs.source)
