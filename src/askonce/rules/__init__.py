"""Every caching rule, with no store, model or callback. The engine fetches what a rule asks for.

request       the values that front ends fill in
modes         what each `mode` setting allows
hints         the key of a request whose application said what does not matter
admit         whether and how a request is looked up, and for how long its answer is kept
freshness     whether an entry is young enough for a caller
serve         whether an answer to one prompt may serve another: the table of checks
portable      whether an answer holds for other words
guards, order, documents    the differences that a rule is sure of
surroundings  whether it holds amid other turns and passages
keep          whether a reply is stored, and whether it may then be served by meaning
formats       whether an answer is the JSON that its request demands
loosening     which profile and threshold a caller is granted
"""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
