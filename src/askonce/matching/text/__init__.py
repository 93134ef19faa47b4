"""Reading one prompt: its words, its layout, and what it asks for."""
