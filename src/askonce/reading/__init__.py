"""A request or an answer, taken apart. This is the only code that looks at words."""
