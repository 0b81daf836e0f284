from .bundled import bundled_spaces as bundled_spaces
from .bundled import bundled_text as bundled_text
from .loading import load_space as load_space
from .own_code import load_code as load_code
from .reference import json_schema as json_schema
from .reference import parameter_reference as parameter_reference
from .space import Space as Space
