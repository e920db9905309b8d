"""The tabs, in the order of the work."""

from .annotationPanel import AnnotationPanel
from .casesPanel import CasesPanel
from .panel import Panel
from .predictPanel import PredictPanel
from .promptsPanel import PromptsPanel
from .readerStudyPanel import ReaderStudyPanel
from .registrationPanel import RegistrationPanel
from .resultsPanel import ResultsPanel
from .roiPanel import RoiPanel
from .setupPanel import SetupPanel
from .trainPanel import TrainPanel

PANELS: list[type[Panel]] = [
    CasesPanel,
    RegistrationPanel,
    RoiPanel,
    TrainPanel,
    PredictPanel,
    ResultsPanel,
    PromptsPanel,
    AnnotationPanel,
    ReaderStudyPanel,
    SetupPanel,
]
