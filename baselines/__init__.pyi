from .reading.grounding import Point as Point
from .reading.grounding import ground as ground
from .training import train as train
