from .cascades import cascade_curve as cascade_curve
from .ranking import rank as rank
from .reproduction import reproduce as reproduce
