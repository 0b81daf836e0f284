from .control import down as down
from .control import fetch as fetch
from .control import nodes as nodes
from .control import stop as stop
from .control import ui as ui
from .launching import rerun as rerun
from .launching import search as search
