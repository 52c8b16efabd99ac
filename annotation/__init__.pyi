from .results.progress import status as status
from .results.workflow import export as export
from .studio.server import serve as serve
from .tasks.ranking import Suggestion as Suggestion
from .tasks.workflow import push as push
