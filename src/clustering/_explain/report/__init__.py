"""The page to send to a colleague. `page.py` gathers it, and `page.html` lays it out."""
