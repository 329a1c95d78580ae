from .cascades import CascadeCurve as CascadeCurve
from .cascades import cascade_curve as cascade_curve
from .quoted import QuotedRow as QuotedRow
from .ranking import Leaderboard as Leaderboard
from .ranking import rank as rank
from .reproduction import Reproduction as Reproduction
from .reproduction import reproduce as reproduce
