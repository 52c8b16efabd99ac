from .build.pipeline import build_dataset as build_dataset
from .dataset import open_dataset as open_dataset
from .errors import IncompleteError as IncompleteError
from .errors import UserError as UserError
from .importing import import_files as import_files
from .labels.overview import map_tags as map_tags
from .report.page import write_report as write_report
from .status import workspace_status as workspace_status
