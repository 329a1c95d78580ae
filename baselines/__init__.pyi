from .lgwm.api import train as train
