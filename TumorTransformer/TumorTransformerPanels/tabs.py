"""The tabs, in the order of the work."""

from .casesPanel import CasesPanel
from .panel import Panel
from .predictPanel import PredictPanel
from .registrationPanel import RegistrationPanel
from .roiPanel import RoiPanel
from .setupPanel import SetupPanel
from .trainPanel import TrainPanel

PANELS: list[type[Panel]] = [CasesPanel, RegistrationPanel, RoiPanel, TrainPanel, PredictPanel, SetupPanel]
