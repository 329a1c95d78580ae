"""The sample: synthetic episodes in invented phone apps, generated from a seed.

- An **app** is a name and a genre, with a random theme and random content (`apps`).
- A **screen** is laid out from a phone, an app and a back stack (`state`). The function of the top page puts widgets
  on a `Canvas`, which collects drawing primitives, text and event handlers. Pixels are painted only when asked for.
- An **episode** runs a task's script (`episodes`). Each word of the script selects a handler on the current screen,
  which gives the step's action and the next state.

The published boards carry the id of the sample's benchmark, so no pixel, action or text may change. The order of random
draws matters, and so do the strings passed to `App.pick` and `Canvas.rng`, which are seeds.
"""

from .episodes import sample_episodes

__all__ = ["sample_episodes"]
