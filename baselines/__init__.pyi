from .lgwm.training.api import train as train
